// In an unoptimised program, the runtime's LDS variables can be used far below a parallel region.
#include "check.h"

static int lock_and_count(int bins[3]) {
  omp_lock_t lock;
  int wrong = 0;
#pragma omp for schedule(dynamic) reduction(+ : bins[ : 3])
  for (int i = 0; i < 300; i++)
    bins[i % 3]++;
  omp_init_lock(&lock);
  wrong += !omp_test_lock(&lock);
  omp_unset_lock(&lock);
  return wrong + (omp_get_num_threads() != 70);
}

int main(int argc, char **argv) {
  int bins[3] = {0}, wrong = 0;
#pragma omp target parallel num_threads(70) firstprivate(argc) map(bins, wrong, ran_on_device)
  {
    int result = argc * lock_and_count(bins);
#pragma omp atomic
    wrong += result;
#pragma omp master
    MARK_DEVICE();
  }
  CHECK(wrong == 0 && bins[0] == 100 && bins[2] == 100);
  return finish();
}
