// Kernels whose counts can be worked out by hand. Work-groups have 64 threads.

// One lane in four takes 10 steps of one multiply-add, from a load of its own segment.
KERNEL sparse(double *in, double *out) {
  if (THREAD % 4 == 0) {
    double x = in[16 * THREAD];
#pragma nounroll
    for (int step = 0; step < 10; step++)
      x = __builtin_fma(x, x, 1);
    out[THREAD / 4] = x;
  }
}

// The compiler cannot tell which of three spaces a lane stores to.
KERNEL flat(int *out) {
  SHARED int shared[64 * 32];
  int local;
  int *target = THREAD < 8 ? (int *)&shared[32 * THREAD] : THREAD < 24 ? &local : &out[THREAD - 24];
  __asm__ volatile("" : "+v"(target));
  *target = 1;
}

// Lanes meet in pairs, and every work-group uses the same addresses.
KERNEL paired_atomics(int *bins) { ADD(&bins[THREAD / 2], 1); }

// Every 64th work-group differs from the rest, as a plain stride through them might always or never see.
KERNEL periodic(unsigned *sums) {
  unsigned sum = 0, lanes = GROUP % 64 == 0 ? 64 : 8;
#pragma nounroll
  for (int step = 0; step < 8; step++) {
    if (THREAD < lanes)
      sum = 3 * sum + THREAD;
    barrier();
  }
  sums[THREAD] = THREAD < 8 ? sum : 0;
}

// One wave, whose lanes drop out one by one.
KERNEL dwindling(unsigned *sums) {
  unsigned sum = 0;
#pragma nounroll
  for (unsigned step = 0; step < 2000 * (THREAD + 1); step++)
    sum = 3 * sum + step;
  sums[THREAD] = sum;
}
