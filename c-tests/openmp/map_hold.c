// `ompx_hold` keeps a mapping through `delete`, as `present` confirms.
#include "check.h"

int main(void) {
  int value = 5, device = omp_get_default_device();
#pragma omp target data map(ompx_hold, tofrom : value)
  {
#pragma omp target exit data map(delete : value)
    CHECK(omp_target_is_present(&value, device));
#pragma omp target map(present, alloc : value) map(ran_on_device)
    value *= 3, MARK_DEVICE();
    CHECK(value == 5);
  }
  CHECK(value == 15 && !omp_target_is_present(&value, device));
  return finish();
}
