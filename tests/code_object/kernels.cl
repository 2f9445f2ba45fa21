// Kernels that between them use every field of the metadata.

typedef int int4 __attribute__((ext_vector_type(4)));
typedef float float16 __attribute__((ext_vector_type(16)));

__attribute__((visibility("protected"))) global int counter;
__attribute__((visibility("protected"))) global int primes[3] = {2, 3, 5};

kernel void saxpy(float a, global const float *x, global float *y) {
    unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
                 __builtin_amdgcn_workitem_id_x();
    y[i] += a * x[i];
}

kernel void no_arguments(void) { counter = primes[counter]; }

typedef struct {
    char tag;
    double weights[3];
} Record;

kernel void mixed_arguments(char c, Record record, short s, local int4 *shared, global double *out) {
    *out = c + record.weights[s] + shared->x;
}

__attribute__((reqd_work_group_size(64, 2, 1))) kernel void tiled(global float *out) {
    volatile local float tile[5000];
    tile[__builtin_amdgcn_workitem_id_x()] = *out;
    *out = tile[7];
}

#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable
kernel void indirect_call(unsigned long function) { ((void (*)(void))function)(); }

__attribute__((amdgpu_num_vgpr(24))) kernel void spilling(volatile global float16 *data) {
    float16 a = data[0], b = data[1], c = data[2], d = data[3];
    data[0] = d, data[1] = c, data[2] = b, data[3] = a;
}

kernel void many_vgprs(void) { __asm__ volatile("" ::: "v99"); }

kernel void many_sgprs(void) { __asm__ volatile("" ::: "s99"); }
