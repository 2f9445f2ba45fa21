// A user-defined reduction over a struct.
#include "check.h"

struct best {
  double value;
  int index;
};
#pragma omp declare reduction(largest : struct best : omp_out = omp_in.value > omp_out.value ? omp_in : omp_out) \
    initializer(omp_priv = {-1, -1})

int main(void) {
  enum { N = 1009 };
  double values[N];
  for (int i = 0; i < N; i++)
    values[i] = i * 17 % N;
  struct best best = {-1, -1};
#pragma omp target teams distribute parallel for num_teams(3) reduction(largest : best) map(ran_on_device)
  for (int i = 0; i < N; i++) {
    if (values[i] > best.value)
      best = (struct best){values[i], i};
    MARK_DEVICE();
  }
  CHECK(best.value == N - 1);
  CHECK(best.index * 17 % N == N - 1);
  return finish();
}
