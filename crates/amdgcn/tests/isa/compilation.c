// Kernels for the tests of when code is compiled, and of what that must not change.

KERNEL scale(double *values) { values[256 * GROUP + THREAD] *= 0.5; }

KERNEL one_long_loop(long *out) {
  long sum = 0;
  for (volatile int round = 0; round < 100000; round++) sum += round ^ THREAD;
  out[THREAD] = sum;
}

KERNEL histogram(unsigned *bins) {
  __atomic_fetch_add(&bins[(256 * GROUP + THREAD) * 7 % 64], 1, __ATOMIC_RELAXED);
}

// From one round to the next, nothing changes but the stack, while the other waves wait.
KERNEL counts_on_the_stack(long *out) {
  volatile int count = 0;
  if (THREAD < 64)
    while (count < 400000) count++;
  __builtin_amdgcn_s_barrier();
  if (THREAD == 0) *out = count;
}
