// Times one operation, and counts what it asks of HSA. Meant for the simulator's instant mode,
// where packets retire at once and only the host's work is left.
#ifndef MEASURE_H
#define MEASURE_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 7 };
static const double BATCH_NANOSECONDS = 8e6;

// A case whose operations overlap raises it, so that a batch times more than one wake-up.
static long least_batch = 1;

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static inline bool is_on_rocr(void) {
  const char *preloaded = getenv("LD_PRELOAD");
  return preloaded && strstr(preloaded, "libomprtl_kfd");
}

// Negative on a real GPU, which keeps no counts.
static inline double counter(const char *name) {
  void *simulator = is_on_rocr() ? dlopen(NULL, RTLD_LAZY) : dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);
  uint64_t (*read)(const char *) = simulator ? (uint64_t(*)(const char *))dlsym(simulator, "omprtl_sim_counter") : NULL;
  return read ? (double)read(name) : -1;
}

enum { DISPATCHES, CALLS, COPIES, WAITS, COUNTERS };

// On ROCr the calls are ioctls other than waits, the copies SDMA packets, and the waits ioctls.
static inline void read_counters(double *counts) {
  static const char *const of_hsa[COUNTERS] = {"dispatches", "hsa_calls", "copies", "hsa_signal_wait_scacquire"};
  static const char *const of_driver[COUNTERS] = {"dispatches", "ioctls", "sdma_packets", "ioctl_wait_events"};
  for (int i = 0; i < COUNTERS; i++)
    counts[i] = counter(is_on_rocr() ? of_driver[i] : of_hsa[i]);
  if (is_on_rocr())
    counts[CALLS] = counter("ioctls") - counts[WAITS];
}

// ROCr makes some copies with kernels of its own.
static inline double blit_kernels(void) { return is_on_rocr() ? counter("blit_dispatches") : 0; }

// Prints, for one operation: nanoseconds in the best batch, calls, copies and waits, and on ROCr
// its copy kernels.
// Exits unless each operation sent exactly `dispatches` kernels and at least `copies` copies.
static inline void measure(void (*repeat)(long), int dispatches, int copies) {
  long count = least_batch;
  repeat(2);
  for (double start = now(); repeat(count), now() - start < BATCH_NANOSECONDS / 2; start = now())
    count *= 2;

  double before[COUNTERS], each[COUNTERS], best = 1e18;
  read_counters(before);
  double blits = blit_kernels();
  for (int batch = 0; batch < BATCHES; batch++) {
    double start = now();
    repeat(count);
    double time = (now() - start) / count;
    best = time < best ? time : best;
  }
  read_counters(each);
  if (each[DISPATCHES] < 0) {
    printf("%.1f - - -\n", best);
    return;
  }
  for (int i = 0; i < COUNTERS; i++)
    each[i] = (each[i] - before[i]) / (BATCHES * count);
  double each_blit = (blit_kernels() - blits) / (BATCHES * count);
  if (each[DISPATCHES] != dispatches || each[COPIES] + each_blit < copies) {
    fprintf(stderr, "each operation sent %g kernels and %g copies, not %d and %d\n", each[DISPATCHES],
            each[COPIES], dispatches, copies);
    exit(1);
  }
  printf("%.1f %.1f %.1f %.1f", best, each[CALLS], each[COPIES], each[WAITS]);
  if (is_on_rocr())
    printf(" %.1f", each_blit);
  putchar('\n');
}

// The operations that are also timed below OpenMP: through the plugin's C API, and on bare HSA.
struct basic_operations {
  void (*empty)(long), (*map_tofrom)(long), (*update_to)(long), (*update_from)(long);
};

// False if `name` is none of them.
static inline bool measure_basic(const char *name, struct basic_operations operations) {
  if (!strcmp(name, "empty"))
    measure(operations.empty, 1, 0);
  else if (!strcmp(name, "map"))
    measure(operations.map_tofrom, 1, 2);
  else if (!strcmp(name, "update-to"))
    measure(operations.update_to, 0, 1);
  else if (!strcmp(name, "update-from"))
    measure(operations.update_from, 0, 1);
  else
    return false;
  return true;
}

#endif
