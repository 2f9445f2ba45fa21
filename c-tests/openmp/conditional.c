// An `if` clause or the number of the host runs a region on the host.
#include "check.h"

int main(void) {
  for (int offload = 0; offload < 2; offload++) {
    int by_clause = -1, by_number = -1;
#pragma omp target if (offload) map(by_clause)
    by_clause = !omp_is_initial_device();
#pragma omp target device(offload ? 0 : omp_get_initial_device()) map(by_number, ran_on_device)
    by_number = MARK_DEVICE();
    CHECK(by_clause == offload && by_number == offload);
  }
  return finish();
}
