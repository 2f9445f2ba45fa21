#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define GROUP_SIZE(axis) __builtin_amdgcn_workgroup_size_##axis()
#define THREAD (__builtin_amdgcn_workgroup_id_x() * GROUP_SIZE(x) + __builtin_amdgcn_workitem_id_x())

__attribute__((visibility("protected"))) unsigned table[4] = {1, 2, 3, 4};

// Does not commute with itself, so the result shows the order of launches.
KERNEL step(unsigned *values, unsigned long addend) { values[THREAD] = values[THREAD] * 3 + addend; }

KERNEL first_word(unsigned *out, const unsigned *in) { *out = *in; }

KERNEL mixed(char a, unsigned *out, short b, int c) { *out = a * 1000000 + b * 1000 + c; }

// The group size comes from the implicit arguments in version 5 and 6, and from the packet in 4.
KERNEL sizes(unsigned *out) {
  out[0] = GROUP_SIZE(x), out[1] = GROUP_SIZE(y), out[2] = GROUP_SIZE(z);
  const unsigned __attribute__((address_space(4))) *packet = __builtin_amdgcn_dispatch_ptr();
  out[3] = packet[6], out[4] = packet[7];
  const unsigned __attribute__((address_space(4))) *implicit = __builtin_amdgcn_implicitarg_ptr();
  out[5] = implicit[0], out[6] = implicit[1], out[7] = implicit[2];
}

__attribute__((noinline)) static unsigned ackermann(unsigned m, unsigned n) {
  return m == 0 ? n + 1 : ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

KERNEL recursive(unsigned *value) { *value = ackermann(2, *value); }

KERNEL wait_for_flag(unsigned *flag) {
  while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE))
    __builtin_amdgcn_s_sleep(1);
}

KERNEL own_arguments(unsigned *out) { *out = (unsigned long)__builtin_amdgcn_kernarg_segment_ptr(); }

KERNEL trap(void) { __builtin_trap(); }

// What clang 18 and later put beside an OpenMP kernel with a reduction: SPMD mode, 1,024 slots of 8 bytes.
__attribute__((visibility("protected"))) const int reducing_kernel_environment[12] = {2 << 16, 0, 0, 0, 0, 8, 1024};
KERNEL reducing(unsigned long *environment, unsigned *out) { *out = environment[0] == 0 && environment[1] != 0; }
