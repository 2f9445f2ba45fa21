// Tasks inside a parallel region, for which the device runtime keeps state per thread.
#include "check.h"

int main(void) {
  enum { N = 100 };
  int count = 0, order = 0;
#pragma omp target map(count, order, ran_on_device)
#pragma omp parallel
#pragma omp single
  {
#pragma omp taskloop shared(count)
    for (int i = 0; i < N; i++) {
#pragma omp atomic
      count++;
    }
#pragma omp task depend(out : order) shared(order)
    order = 4;
#pragma omp task depend(inout : order) shared(order)
    order = 10 * order + 2;
#pragma omp taskwait
    MARK_DEVICE();
  }
  CHECK(count == N && order == 42);
  return finish();
}
