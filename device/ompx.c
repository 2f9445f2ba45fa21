// LLVM's extensions, from ompx.h and omp.h.

// An array of no size stands for the LDS that the launch adds.
extern TEAM_MEMORY __attribute__((aligned(SHARED_ALIGNMENT))) char __omprtl_dynamic_lds[];

INLINE void *llvm_omp_target_dynamic_shared_alloc(void) { return (void *)__omprtl_dynamic_lds; }
INLINE void *llvm_omp_get_dynamic_shared(void) { return (void *)__omprtl_dynamic_lds; }

#define ON_AXIS(axis, builtin) ((axis) == 0 ? builtin##_x() : (axis) == 1 ? builtin##_y() : builtin##_z())
INLINE int ompx_thread_id(int axis) { return ON_AXIS(axis, __builtin_amdgcn_workitem_id); }
INLINE int ompx_block_id(int axis) { return ON_AXIS(axis, __builtin_amdgcn_workgroup_id); }
INLINE int ompx_block_dim(int axis) { return group_size(axis); }
INLINE int ompx_grid_dim(int axis) { return group_count(axis); }

INLINE void ompx_sync_block(int) { hardware_barrier(); }
INLINE void ompx_sync_block_acq_rel(void) { hardware_barrier(); }
INLINE void ompx_sync_block_divergent(int) { hardware_barrier(); }

INLINE uint64_t ompx_ballot_sync(uint64_t mask, int condition) { return mask & lanes_where(condition); }

// A lane keeps its own value if `distance` leads out of its group of `width` lanes.
INLINE int ompx_shfl_down_sync_i(uint64_t, int value, unsigned distance, int width) {
  uint32_t lane = lane_id();
  bool is_inside = (lane & (width - 1)) + distance < (uint32_t)width;
  return __builtin_amdgcn_ds_bpermute(4 * (is_inside ? lane + distance : lane), value);
}

INLINE long ompx_shfl_down_sync_l(uint64_t mask, long value, unsigned distance, int width) {
  return (uint32_t)ompx_shfl_down_sync_i(mask, value, distance, width) |
         (uint64_t)ompx_shfl_down_sync_i(mask, value >> 32, distance, width) << 32;
}

#define SHUFFLE_AS_INTEGER(name, Real, Integer, integer_shuffle)                \
  INLINE Real name(uint64_t mask, Real value, unsigned distance, int width) {   \
    union {                                                                     \
      Real real;                                                                \
      Integer bits;                                                             \
    } both = {value};                                                           \
    both.bits = integer_shuffle(mask, both.bits, distance, width);              \
    return both.real;                                                           \
  }
SHUFFLE_AS_INTEGER(ompx_shfl_down_sync_f, float, int, ompx_shfl_down_sync_i)
SHUFFLE_AS_INTEGER(ompx_shfl_down_sync_d, double, long, ompx_shfl_down_sync_l)
