// Runs on device 0 only, whatever other devices there are.
#include "../openmp/check.h"

int main(void) {
#pragma omp target map(from : ran_on_device) device(0)
  MARK_DEVICE();
  return finish();
}
