// Reductions over teams stay apart when their kernels run at the same time.
#include "check.h"

enum { COUNT = 20000, ROUNDS = 8 };

int main(void) {
#pragma omp parallel num_threads(3)
  for (int round = 0; round < ROUNDS; round++) {
    long sum = 0, step = 1 + omp_get_thread_num();
#pragma omp target teams distribute parallel for reduction(+ : sum) num_teams(16) thread_limit(64)
    for (int i = 0; i < COUNT; i++)
      sum += step * i;
    CHECK(sum == step * COUNT * (COUNT - 1) / 2);
  }
#pragma omp target map(ran_on_device)
  MARK_DEVICE();
  return finish();
}
