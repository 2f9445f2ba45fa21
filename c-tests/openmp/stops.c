// stops CASE: does one thing that the device runtime must stop with a message.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  const char *name = argv[argc - 1];
  omp_lock_t lock;
#pragma omp target enter data map(alloc : lock)
#pragma omp target
  omp_init_lock(&lock);

  if (!strcmp(name, "lock_in_one_wave")) {
#pragma omp target parallel num_threads(2)
    omp_set_lock(&lock), omp_unset_lock(&lock);
  } else if (!strcmp(name, "test_lock_in_one_wave")) {
#pragma omp target parallel num_threads(2)
    {
      while (!omp_test_lock(&lock))
        ;
#pragma omp barrier
    }
  } else if (!strcmp(name, "test_nest_lock_in_one_wave")) {
    omp_nest_lock_t nestable;
#pragma omp target map(alloc : nestable)
    {
      omp_init_nest_lock(&nestable);
#pragma omp parallel num_threads(2)
      {
        while (!omp_test_nest_lock(&nestable))
          ;
#pragma omp barrier
      }
    }
  } else if (!strcmp(name, "reduction_of_odd_size")) {
    short counts[5] = {0};
#pragma omp target parallel for reduction(+ : counts)
    for (int i = 0; i < 100; i++)
      counts[i % 5]++;
  } else if (!strcmp(name, "lock_twice")) {
#pragma omp target
    omp_set_lock(&lock), omp_set_lock(&lock);
  } else if (!strcmp(name, "free_twice")) {
#pragma omp target
    {
      void *volatile block = malloc(8);
      free(block), free(block);
    }
  } else if (!strcmp(name, "heap_full")) {
#pragma omp target
    {
      char large[8192] = "text";
#pragma omp task firstprivate(large)
      puts(large);
    }
  } else if (!strcmp(name, "other_stream")) {
    FILE *file = tmpfile();
#pragma omp target
    fputs("text", file);
  } else if (!strcmp(name, "abort")) {
#pragma omp target
    abort();
  }
}
