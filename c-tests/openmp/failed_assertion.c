// A failed `assert` on the device prints its message, and stops the program.
#include <assert.h>

int main(int count, char **arguments) {
#pragma omp target
  assert(count == 99);
}
