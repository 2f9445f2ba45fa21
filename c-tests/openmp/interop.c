// An interop object names its device and waits for its dependences.
#include "check.h"

int main(void) {
  int value = 1, status = -1;
  omp_interop_t object = omp_interop_none;
#pragma omp target map(value, ran_on_device) nowait depend(out : value)
  value = 2, MARK_DEVICE();
#pragma omp interop init(targetsync : object) depend(in : value)
  CHECK(value == 2);
  CHECK(object != omp_interop_none);
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &status) == omp_get_default_device());
  CHECK(status == omp_irc_success);
#pragma omp interop use(object)
#pragma omp interop destroy(object)
  CHECK(object == omp_interop_none);
#pragma omp taskwait
  return finish();
}
