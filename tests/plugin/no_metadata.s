// Stores its second argument where its first points. It has a descriptor and no metadata.
.text
.globl store
.protected store
.p2align 8
store:
  s_load_dwordx4 s[0:3], s[0:1], 0
  v_mov_b32 v0, 0
  s_waitcnt lgkmcnt(0)
  v_mov_b32 v1, s2
  global_store_dword v0, v1, s[0:1]
  s_endpgm

.rodata
.p2align 6
.amdhsa_kernel store
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 16
  .amdhsa_next_free_vgpr 2
  .amdhsa_next_free_sgpr 4
  .amdhsa_accum_offset 4
.end_amdhsa_kernel
