// `barrier`, `single`, `master` and `sections` within a team.
#include "check.h"

int main(void) {
  enum { THREADS = 128 };
  int slots[THREADS], neighbours[THREADS], threads = 0, once = 0, parts[2] = {0};
#pragma omp target parallel num_threads(THREADS) map(slots, neighbours, threads, once, parts, ran_on_device)
  {
    int me = omp_get_thread_num(), count = omp_get_num_threads();
    slots[me] = 5 * me;
#pragma omp barrier
    neighbours[me] = slots[count - 1 - me];
#pragma omp single
    once++;
#pragma omp master
    threads = count, MARK_DEVICE();
#pragma omp sections
    {
#pragma omp section
      parts[0] += 1;
#pragma omp section
      parts[1] += 2;
    }
  }
  CHECK(threads > 1 && once == 1 && parts[0] == 1 && parts[1] == 2);
  for (int i = 0; i < threads; i++)
    CHECK(neighbours[i] == 5 * (threads - 1 - i));
  return finish();
}
