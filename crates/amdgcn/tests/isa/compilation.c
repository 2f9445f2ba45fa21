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

// Each of these is a compare-and-swap loop on some target. A wave's lanes share a few addresses, of which two
// are 64 elements apart. The old values show that no two lanes had the same turn.
KERNEL contended(double *sums, float *singles, double *products, long *turns) {
  int thread = 256 * GROUP + THREAD, cell = THREAD % 4 == 3 ? 64 : THREAD % 4;
  double before = ADD(&sums[cell], 1.0);
  ADD(&turns[cell % 61 * 4096 + (int)before], 1);
  __atomic_fetch_sub(&singles[2 * cell], thread % 3, __ATOMIC_SEQ_CST);
  double seen = products[cell], factor = thread % 128 < 4 ? 2 : 1, next;
  do next = seen * factor;
  while (!__atomic_compare_exchange(&products[cell], &seen, &next, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

// A lane that fails must see that it has, since it counts its attempts.
KERNEL counts_its_attempts(long *cell, long *attempts) {
  long seen = 0, count = 1;
  while (!__atomic_compare_exchange_n(cell, &seen, seen + 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) count++;
  attempts[THREAD] = count;
}
