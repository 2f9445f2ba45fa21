// Gives each bit of LIBOMPTARGET_INFO something to say.
#include <omp.h>

int table[4];
#pragma omp declare target(table)

int main(void) {
  double a[16] = {0}, *unmapped = a + 12;
  int on_device = 0, scale = 2;
#pragma omp target enter data map(to : a[0 : 8])
#pragma omp target map(from : on_device) map(always, to : a[2 : 2]) firstprivate(scale)
  a[2] = table[1] = scale, on_device = !omp_is_initial_device();
#pragma omp target update from(a[0 : 4])
#pragma omp target data map(ompx_hold, alloc : a[0 : 8], unmapped[0 : 0])
  {
#pragma omp target exit data map(release : a[0 : 8])
  }
#pragma omp target enter data map(alloc : a[8 : 2])
#pragma omp target exit data map(delete : a[8 : 2])
  return !(on_device && a[2] == 2);
}
