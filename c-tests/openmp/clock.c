// The device clock moves forwards.
#include "check.h"

int main(void) {
  double elapsed = 0;
#pragma omp target map(elapsed, ran_on_device)
  {
    double start = omp_get_wtime();
    for (int tries = 0; tries < 1000000 && elapsed == 0; tries++)
      elapsed = omp_get_wtime() - start;
    MARK_DEVICE();
  }
  CHECK(elapsed > 0 && elapsed < 1000);
  return finish();
}
