// A process that runs one region. With MANY_KERNELS it holds 2,000, of which it runs the first.
#include "measure.h"

// A kernel is named after its function and line, so each gets a function of its own.
#define KERNEL(id)                                                                                 \
  int kernel_##id(int value) {                                                                     \
    _Pragma("omp target map(tofrom : value)") value += 1##id;                                      \
    return value;                                                                                  \
  }
#define TEN(DO, id) DO(id##0) DO(id##1) DO(id##2) DO(id##3) DO(id##4) DO(id##5) DO(id##6) DO(id##7) DO(id##8) DO(id##9)
#define TIMES_10(id) KERNEL(id##0) KERNEL(id##1) KERNEL(id##2) KERNEL(id##3) KERNEL(id##4) KERNEL(id##5) KERNEL(id##6) KERNEL(id##7) KERNEL(id##8) KERNEL(id##9)
#define TIMES_100(id) TEN(TIMES_10, id)

#ifdef MANY_KERNELS
TEN(TIMES_100, 0)
TEN(TIMES_100, 1)
#else
KERNEL(0000)
#endif

int main(void) {
  kernel_0000(0);
  return counter("dispatches") == 0;
}
