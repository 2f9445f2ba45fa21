// Independent chains of deferred copies and kernels, ordered by `depend`.
#include "check.h"

enum { CHAINS = 4, N = 500, STEPS = 5 };
static int data[CHAINS][N];

int main(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
  {
    for (int chain = 0; chain < CHAINS; chain++) {
      int *row = data[chain];
      for (int i = 0; i < N; i++)
        row[i] = chain + i;
#pragma omp target enter data map(to : row[ : N]) nowait depend(out : row[0])
      for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute parallel for nowait depend(inout : row[0])
        for (int i = 0; i < N; i++)
          row[i] = 2 * row[i] + step;
      }
#pragma omp target exit data map(from : row[ : N]) nowait depend(inout : row[0])
    }
#pragma omp target map(ran_on_device) nowait
    MARK_DEVICE();
#pragma omp taskwait
  }
  for (int chain = 0; chain < CHAINS; chain++)
    for (int i = 0; i < N; i++)
      CHECK(data[chain][i] == 32 * (chain + i) + 26);
  return finish();
}
