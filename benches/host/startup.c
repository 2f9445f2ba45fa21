// A process that runs one region. With MANY_KERNELS it holds 2,000, and runs the middle one.
#include "measure.h"

// A kernel is named after its function and line, so each gets a function of its own.
#define KERNEL(id)                                                                                 \
  int kernel_##id(int value) {                                                                     \
    _Pragma("omp target map(tofrom : value)") value += 1##id;                                      \
    return value;                                                                                  \
  }
#define TEN(id) \
  KERNEL(id##0) KERNEL(id##1) KERNEL(id##2) KERNEL(id##3) KERNEL(id##4) \
  KERNEL(id##5) KERNEL(id##6) KERNEL(id##7) KERNEL(id##8) KERNEL(id##9)
#define HUNDRED(id) \
  TEN(id##0) TEN(id##1) TEN(id##2) TEN(id##3) TEN(id##4) \
  TEN(id##5) TEN(id##6) TEN(id##7) TEN(id##8) TEN(id##9)
#define THOUSAND(id) \
  HUNDRED(id##0) HUNDRED(id##1) HUNDRED(id##2) HUNDRED(id##3) HUNDRED(id##4) \
  HUNDRED(id##5) HUNDRED(id##6) HUNDRED(id##7) HUNDRED(id##8) HUNDRED(id##9)

#ifdef MANY_KERNELS
THOUSAND(0)
THOUSAND(1)
#else
KERNEL(1000)
#endif

int main(void) {
  kernel_1000(0);
  return counter("dispatches") == 0;
}
