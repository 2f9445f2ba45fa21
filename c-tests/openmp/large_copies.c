// Copies of sizes around the usual staging thresholds, from unaligned addresses.
#include "check.h"
#include <stdlib.h>
#include <string.h>

int main(void) {
  const size_t sizes[] = {1, 4095, 4097, 65537, (1 << 20) - 1, (1 << 20) + 1, (9 << 20) + 5};
  for (int i = 0; i < 7; i++) {
    size_t size = sizes[i];
    unsigned char *block = malloc(size + 2), *bytes = block + 1, *expected = malloc(size + 2);
    for (size_t at = 0; at < size + 2; at++)
      block[at] = expected[at] = at % 251;
#pragma omp target enter data map(to : bytes[ : size])
    memset(bytes, 0, size);
#pragma omp target map(ran_on_device)
    {
      bytes[size - 1] += 1;
      MARK_DEVICE();
    }
#pragma omp target exit data map(from : bytes[ : size])
    expected[size] += 1;
    CHECK(memcmp(block, expected, size + 2) == 0);
    free(block);
    free(expected);
  }
  return finish();
}
