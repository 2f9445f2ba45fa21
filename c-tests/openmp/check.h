// A program here passes when every CHECK holds and MARK_DEVICE ran on a device.
#pragma once

#include <omp.h>
#include <stdio.h>

static int failures;

// Map it into the target region that uses MARK_DEVICE.
static int ran_on_device;
#define MARK_DEVICE() (ran_on_device = !omp_is_initial_device())

static inline void check(int holds, const char *text, const char *file, int line) {
  if (!holds && __atomic_fetch_add(&failures, 1, __ATOMIC_RELAXED) < 10)
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
}
#define CHECK(condition) check(!!(condition), #condition, __FILE__, __LINE__)

static inline int finish(void) {
  CHECK(ran_on_device);
  puts(failures ? "FAIL" : "PASS");
  return failures != 0;
}
