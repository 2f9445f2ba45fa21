// Recursion, which needs a stack that the kernel descriptor cannot size.
#include "check.h"

__attribute__((noinline)) static int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(void) {
  enum { N = 100 };
  int out[N], expected[] = {0, 1, 1, 2, 3, 5, 8, 13};
#pragma omp target teams distribute parallel for map(from : out, ran_on_device)
  for (int i = 0; i < N; i++) {
    out[i] = fibonacci(i % 8);
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++)
    CHECK(out[i] == expected[i % 8]);
  return finish();
}
