#define EXPORTED __attribute__((visibility("protected")))

EXPORTED long offset = 40;

EXPORTED __attribute__((amdgpu_kernel)) void add_offset(long *values, long extra) {
    values[__builtin_amdgcn_workitem_id_x()] += offset + extra;
}

EXPORTED __attribute__((amdgpu_kernel)) void report_grid(unsigned *out) {
    out[0] = __builtin_amdgcn_grid_size_x();
    out[1] = __builtin_amdgcn_workgroup_size_x();
}

EXPORTED __attribute__((amdgpu_kernel)) void small_stack(long *value) {
    volatile long local[16];
    local[*value % 16] = *value;
    *value = local[*value % 16] + 1;
}

__attribute__((noinline)) static long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

EXPORTED __attribute__((amdgpu_kernel)) void unbounded_stack(long *value) { *value += fibonacci(5); }
