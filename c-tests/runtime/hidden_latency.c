// Built with -openmp-hide-memory-transfer-latency, which splits entering into two calls.
#include "support.h"

__attribute__((noinline)) static int transfer_then_compute(int *values, int a, int b) {
  int product;
#pragma omp target enter data map(to : values[0 : 64])
  product = a * b / (a + 1);
#pragma omp target map(from : ran_on_device) firstprivate(product)
  values[63] += product, MARK_DEVICE();
#pragma omp target exit data map(from : values[0 : 64])
  return product;
}

int main(int argc, char **argv) {
  int values[64] = {[63] = 5};
  CHECK(transfer_then_compute(values, argc, 8) == 4 && values[63] == 9);
  return finish();
}
