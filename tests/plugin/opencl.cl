__attribute__((amdgpu_flat_work_group_size(1, 64))) kernel void narrow(void) {}

kernel void place_locals(global unsigned *out, local char *first, local long *second) {
  local volatile int fixed[3];
  fixed[out[0]] = 1;
  out[0] = (unsigned long)first - (unsigned long)fixed, out[1] = (unsigned long)second - (unsigned long)fixed;
  out[2] = ((constant unsigned *)__builtin_amdgcn_dispatch_ptr())[7];
}
