// `critical` admits one thread at a time.
#include "check.h"

int main(void) {
  int threads = 0, entered = 0;
#pragma omp target parallel num_threads(128) map(threads, entered, ran_on_device)
  {
    // With -g and without `omprtl cc`, only `volatile` stops clang reading the counter too early.
#pragma omp critical
    *(volatile int *)&entered += 1;
#pragma omp master
    threads = omp_get_num_threads(), MARK_DEVICE();
  }
  CHECK(threads > 64 && entered == threads);
  return finish();
}
