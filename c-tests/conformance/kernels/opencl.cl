// Built-ins of the compiler stand in for OpenCL's, so that no device library is needed.
#define GROUP(axis) __builtin_amdgcn_workgroup_id_##axis()
#define LOCAL(axis) __builtin_amdgcn_workitem_id_##axis()
#define GLOBAL(axis) (GROUP(axis) * __builtin_amdgcn_workgroup_size_##axis() + LOCAL(axis))

__attribute__((visibility("protected"))) global int primes[3] = {2, 3, 5};

kernel void saxpy(float a, global const float *x, global float *y, unsigned n) {
    if (GLOBAL(x) < n) y[GLOBAL(x)] += a * x[GLOBAL(x)];
}

kernel void coordinates(global unsigned *out) {
    unsigned row = GLOBAL(z) * __builtin_amdgcn_grid_size_y() + GLOBAL(y);
    out[row * __builtin_amdgcn_grid_size_x() + GLOBAL(x)] = GLOBAL(x) + 100 * GLOBAL(y) + 10000 * GLOBAL(z);
}

typedef struct {
    char tag;
    double weight;
} Record;

kernel void mixed(char c, Record record, short s, global double *out) { *out = c + record.tag + record.weight + s; }

// The three LDS arrays must not overlap.
__attribute__((reqd_work_group_size(128, 1, 1))) kernel void reverse(global int *data, local char *low, local int *high) {
    local int middle[128];
    unsigned i = LOCAL(x);
    low[i] = data[i] & 0x7f, middle[i] = data[i] & 0xff80, high[i] = data[i] & ~0xffff;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    data[i] = low[127 - i] | middle[127 - i] | high[127 - i];
}

kernel void sum_primes(global int *out) { *out = primes[0] + primes[1] + primes[2]; }

kernel void multiply_add(global int *value, int factor, int term) { *value = *value * factor + term; }

// Holds its stream back until the host opens the gate.
kernel void wait_for(global atomic_int *gate) {
    while (!__opencl_atomic_load(gate, __ATOMIC_ACQUIRE, __OPENCL_MEMORY_SCOPE_ALL_SVM_DEVICES)) __builtin_amdgcn_s_sleep(1);
}

kernel void many_vgprs(void) { __asm__ volatile("" ::: "v99"); }
