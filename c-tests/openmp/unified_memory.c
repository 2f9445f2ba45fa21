// With unified shared memory, kernels work in the host's own heap, stack and globals.
#include "check.h"
#include <stdlib.h>

#pragma omp requires unified_shared_memory

#pragma omp declare target
int scale = 1;
#pragma omp end declare target

int main(void) {
  enum { N = 300 };
  int *heap = malloc(N * sizeof(int)), stack[N];
  for (int i = 0; i < N; i++)
    stack[i] = i;
  scale = 4;
#pragma omp target teams distribute parallel for map(ran_on_device)
  for (int i = 0; i < N; i++) {
    heap[i] = scale * stack[i];
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++)
    CHECK(heap[i] == 4 * i);
  free(heap);
  return finish();
}
