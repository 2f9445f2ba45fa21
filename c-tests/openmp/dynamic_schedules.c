// Dynamic and guided schedules, which keep their state on the device's heap, visit every iteration.
#include "check.h"

// One wave: with more, LLVM 19's device runtime races to set that state up.
enum { N = 700, THREADS = 32 };
static int visits[N];

int main(void) {
#pragma omp target parallel for schedule(dynamic, 4) num_threads(THREADS) map(ran_on_device)
  for (long i = N - 1; i >= 0; i--)
    visits[i] += 1, MARK_DEVICE();
#pragma omp target parallel for schedule(guided) num_threads(THREADS)
  for (unsigned i = 0; i < N; i += 2)
    visits[i] += 10;
  for (int i = 0; i < N; i++)
    CHECK(visits[i] == (i % 2 ? 1 : 11));
  return finish();
}
