// A library whose constructor does what the program asks.

extern void (*in_constructor)(void);

#ifdef _OPENMP
#include <omp.h>

int large[2 << 20];
#pragma omp declare target(large)

int add_on_device(void) {
  int result;
#pragma omp target map(from : result)
  result = large[7] += !omp_is_initial_device();
  return result;
}
#else
int add_on_device(void) { return 1; }
#endif

__attribute__((constructor)) static void opened(void) {
  if (in_constructor)
    in_constructor();
}
