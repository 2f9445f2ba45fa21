// Each schedule visits every iteration once; `lastprivate` keeps the last.
#include "check.h"

enum { N = 700 };
static int visits[N];

int main(void) {
  int last = -1;
#pragma omp target teams distribute parallel for num_teams(3) dist_schedule(static, 50) schedule(static, 3) \
    lastprivate(last) map(last, ran_on_device)
  for (int i = 0; i < N; i++) {
    visits[i] += 1;
    last = i;
    MARK_DEVICE();
  }
#pragma omp target parallel for schedule(dynamic, 4)
  for (long i = N - 1; i >= 0; i--)
    visits[i] += 10;
#pragma omp target parallel for simd schedule(guided)
  for (unsigned i = 0; i < N; i += 2)
    visits[i] += 100;
  CHECK(last == N - 1);
  for (int i = 0; i < N; i++)
    CHECK(visits[i] == (i % 2 ? 11 : 111));
  return finish();
}
