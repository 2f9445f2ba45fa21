// Says whether libomp's search for a tool went as far as Archer.
#include <dlfcn.h>
#include <stdio.h>

#ifdef SANITIZED
// Archer knows ThreadSanitizer by this function.
int RunningOnValgrind(void) { return 0; }
#endif

int main(void) {
  int value = 0;
#pragma omp target map(value)
  value++;
  printf("Archer is %s\n", dlopen("libarcher.so", RTLD_LAZY | RTLD_NOLOAD) ? "loaded" : "absent");
  return value != 1;
}
