// Freed memory is used again, by blocks of any size.
#include "check.h"
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { HEAP_BYTES = 4 << 20, THREADS = 512 };

// Allocates blocks until the heap is full, frees them all, and returns how many there were.
static long fill_and_empty(size_t size) {
  long count = 0;
  void *chain = NULL;
  for (void **block; (block = malloc(size)); count++)
    *block = chain, chain = block;
  for (void *next; chain; chain = next)
    next = *(void **)chain, free(chain);
  return count;
}

int main(int argc, char **argv) {
  // The runtime has read its settings before `main`.
  if (!getenv("LIBOMPTARGET_HEAP_SIZE")) {
    setenv("LIBOMPTARGET_HEAP_SIZE", "4194304", 1);
    return execv(argv[argc - 1], argv);
  }

  int wrong = 0;
  for (int round = 0; round < 6; round++) {
#pragma omp target teams distribute parallel for reduction(+ : wrong)
    for (int i = 0; i < THREADS; i++) {
      int count = 1 + (i * 37 + round * 101) % 300;
      volatile int *numbers = malloc(count * sizeof(int));
      for (int at = 0; at < count; at++)
        numbers[at] = i;
      wrong += (uintptr_t)numbers % 16 != 0;
      numbers = realloc((void *)numbers, 2 * count * sizeof(int));
      wrong += numbers[0] != i || numbers[count - 1] != i;
      free((void *)numbers);
    }
  }
  CHECK(wrong == 0);

  long small = 0, whole = 0, medium = 0, too_large = 1;
  int is_zeroed = 0, is_aligned = 0;
#pragma omp target map(small, whole, medium, too_large, is_zeroed, is_aligned, ran_on_device)
  {
    small = fill_and_empty(16000);
    whole = fill_and_empty(HEAP_BYTES - 64);
    medium = fill_and_empty(100000);
    too_large = fill_and_empty(HEAP_BYTES + 1) + fill_and_empty(SIZE_MAX);
    volatile long *zeros = calloc(100, sizeof(long));
    is_zeroed = zeros[0] == 0 && zeros[99] == 0;
    void *volatile aligned = aligned_alloc(4096, 4096);
    is_aligned = (uintptr_t)aligned % 4096 == 0;
    free(aligned), free((void *)zeros), free(NULL);
    MARK_DEVICE();
  }
  CHECK(small >= 200 && whole == 1 && medium == 41 && too_large == 0);
  CHECK(is_zeroed && is_aligned);
  return finish();
}
