// Each static schedule visits every iteration once; `lastprivate` keeps the last.
#include "check.h"

enum { N = 700 };
static int visits[N];

int main(void) {
  int last = -1;
#pragma omp target teams distribute parallel for num_teams(3) dist_schedule(static, 50) map(ran_on_device)
  for (int i = 0; i < N; i++) {
    visits[i] += 1;
    MARK_DEVICE();
  }
#pragma omp target parallel for schedule(static, 3)
  for (long i = N - 1; i >= 0; i--)
    visits[i] += 10;
#pragma omp target parallel for simd lastprivate(last) map(last)
  for (unsigned i = 0; i < N; i += 2)
    visits[i] += 100, last = i;
  CHECK(last == N - 2);
  for (int i = 0; i < N; i++)
    CHECK(visits[i] == (i % 2 ? 11 : 111));
  return finish();
}
