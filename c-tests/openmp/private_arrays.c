// Each thread sorts an array in its own scratch memory.
#include "check.h"

enum { N = 130, LENGTH = 67 };

int main(void) {
  int picked[N];
#pragma omp target teams distribute parallel for map(from : picked, ran_on_device)
  for (int i = 0; i < N; i++) {
    short values[LENGTH];
#pragma nounroll
    for (int count = 0; count < LENGTH; count++) {
      int value = count * (1 + i % (LENGTH - 1)) % LENGTH + i, at = count;
      for (; at > 0 && values[at - 1] > value; at--)
        values[at] = values[at - 1];
      values[at] = value;
    }
    picked[i] = values[i % LENGTH];
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++)
    CHECK(picked[i] == i % LENGTH + i);
  return finish();
}
