// Barriers, reductions and `copyprivate` in regions that leave some of the team's waves idle.
#include "check.h"

enum { MOST = 192 };

// Returns the number of things that went wrong.
static int exchange(int *values, int threads) {
  int wrong = 0, count = 0;
#pragma omp parallel num_threads(threads) reduction(+ : wrong, count)
  {
    int thread = omp_get_thread_num(), next = (thread + 1) % omp_get_num_threads();
    for (int round = 1; round <= 3; round++) {
      values[thread] = round * thread;
#pragma omp barrier
      wrong += values[next] != round * next;
#pragma omp barrier
    }
    int chosen = 0;
#pragma omp single copyprivate(chosen)
    chosen = threads;
    wrong += chosen != threads;
    count++;
  }
  return wrong + (count != threads);
}

int main(void) {
  static int values[MOST];
  int sizes[] = {1, 2, 33, 64, 65, 128, MOST}, wrong = 0;
#pragma omp target map(values, sizes, wrong, ran_on_device)
  {
    for (int i = 0; i < 7; i++)
      wrong += exchange(values, sizes[i]);
    MARK_DEVICE();
  }
  CHECK(wrong == 0);

  for (int i = 0; i < 7; i++) {
    int threads = sizes[i], count = 0;
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(MOST) num_threads(threads) reduction(+ : count)
    for (int item = 0; item < 1000; item++)
      count += omp_get_num_threads() == threads;
    CHECK(count == 1000);
  }
  return finish();
}
