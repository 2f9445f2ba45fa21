// An offloading library that also offloads as it is opened and closed.
#include <omp.h>
#include <stdlib.h>

static int calls = 100;
#pragma omp declare target(calls)

// Counts on the device. On the host it gives -1.
int ENTRY(void) {
  int result;
#pragma omp target map(from : result)
  result = omp_is_initial_device() ? -1 : ++calls;
  return result;
}

void INCREMENT(int *value) {
#pragma omp target map(value[0 : 1])
  ++*value;
}

#ifdef BUSY
// Unlike a static one, it has a row in the mapping table.
int opened_variable;
#pragma omp declare target(opened_variable)

__attribute__((constructor)) static void opened(void) {
  if (ENTRY() != 101)
    abort();
}

static void closing(void) {
  if (ENTRY() <= 101)
    abort();
}

__attribute__((constructor)) static void arrange_closing(void) { atexit(closing); }
#endif
