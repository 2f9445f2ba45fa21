// A process that runs one region. With MANY_KERNELS it holds 2,000, and runs the middle one or,
// given an argument, each of them once. It then prints the nanoseconds that a first launch takes.
#include "measure.h"

#define TEN(DO, id) \
  DO(id##0) DO(id##1) DO(id##2) DO(id##3) DO(id##4) DO(id##5) DO(id##6) DO(id##7) DO(id##8) DO(id##9)
#define HUNDRED(DO, id) \
  TEN(DO, id##0) TEN(DO, id##1) TEN(DO, id##2) TEN(DO, id##3) TEN(DO, id##4) \
  TEN(DO, id##5) TEN(DO, id##6) TEN(DO, id##7) TEN(DO, id##8) TEN(DO, id##9)
#define THOUSAND(DO, id) \
  HUNDRED(DO, id##0) HUNDRED(DO, id##1) HUNDRED(DO, id##2) HUNDRED(DO, id##3) HUNDRED(DO, id##4) \
  HUNDRED(DO, id##5) HUNDRED(DO, id##6) HUNDRED(DO, id##7) HUNDRED(DO, id##8) HUNDRED(DO, id##9)

#ifdef MANY_KERNELS
#define EACH_KERNEL(DO) THOUSAND(DO, 0) THOUSAND(DO, 1)
#else
#define EACH_KERNEL(DO) DO(1000)
#endif

// A kernel is named after its function and line, so each gets a function of its own.
#define DEFINE(id)                                                                                 \
  __attribute__((noinline)) int kernel_##id(int value) {                                           \
    _Pragma("omp target map(tofrom : value)") value += 1##id;                                      \
    return value;                                                                                  \
  }
EACH_KERNEL(DEFINE)

#define LAUNCH(id) kernel_##id(0), launches++;

int main(int argc, char **argv) {
  int launches = 0;
  if (argc == 1) {
    LAUNCH(1000)
  } else {
    // This loads the image.
#pragma omp target map(argc)
    argc++;
    double start = now();
    EACH_KERNEL(LAUNCH)
    printf("%.1f - - -\n", (now() - start) / launches);
  }
  double dispatches = counter("dispatches");
  return dispatches >= 0 && dispatches < launches;
}
