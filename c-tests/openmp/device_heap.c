// `malloc` on the device hands each thread its own block.
#include "check.h"
#include <stdlib.h>

int main(void) {
  enum { N = 100 };
  int *blocks[N], out[N];
#pragma omp target parallel map(alloc : blocks) map(from : out, ran_on_device)
  {
#pragma omp for
    for (int i = 0; i < N; i++) {
      blocks[i] = malloc((i + 1) * sizeof(int));
      for (int j = 0; j <= i; j++)
        blocks[i][j] = i;
    }
#pragma omp for
    for (int i = 0; i < N; i++) {
      out[i] = blocks[i][0] + blocks[i][i];
      free(blocks[i]);
    }
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++)
    CHECK(out[i] == 2 * i);
  return finish();
}
