// The host's addresses of `indirect` functions are translated on the device.
#include "check.h"

int twice(int x) { return 2 * x; }
int square(int x) { return x * x; }
#pragma omp declare target to(twice, square) indirect

typedef int (*function)(int);

#pragma omp declare target
// Only a pointer that the region captures is translated without this call.
void *__llvm_omp_indirect_call_lookup(void *host_address) __attribute__((weak));
#pragma omp end declare target

int main(void) {
  function functions[] = {twice, square};
  function captured = square;
  int out[3];
#pragma omp target map(to : functions) map(from : out, ran_on_device)
  {
    for (int i = 0; i < 2; i++)
      out[i] = ((function)__llvm_omp_indirect_call_lookup(functions[i]))(7);
    out[2] = captured(5);
    MARK_DEVICE();
  }
  CHECK(out[0] == 14 && out[1] == 49 && out[2] == 25);
  return finish();
}
