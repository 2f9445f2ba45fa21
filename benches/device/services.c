// services printf|malloc BYTES THREADS ROUNDS: each thread of a kernel makes one kind of call, ROUNDS times.
// Prints to stderr the best seconds of a launch, and the number of launches.
//
// With THROUGH_RPC the calls go to the host as those of LLVM's GPU libc do.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef THROUGH_RPC
#include "../../c-tests/openmp/rpc_client.h"
#define PRINT(format, number, text) \
  print(PRINTF_STDOUT, 0, format, &(struct __attribute__((packed)) { int n; const char *t; }){number, text})
#define ALLOCATE(size) (void *)call(MALLOC, size, 0, 0)
#define RELEASE(block) post(FREE, (uintptr_t)(block))
#else
#define PRINT printf
#define ALLOCATE malloc
#define RELEASE free
#endif

enum { LAUNCHES = 5 };

static void print_lines(int threads, int rounds, int length) {
  char text[1024] = {0};
  memset(text, 'x', length);
#pragma omp target teams distribute parallel for thread_limit(256) map(to : text)
  for (int i = 0; i < threads; i++)
    for (int round = 0; round < rounds; round++)
      PRINT("thread %d says %s\n", i, text);
}

static void allocate(int threads, int rounds, int size) {
#pragma omp target teams distribute parallel for thread_limit(256)
  for (int i = 0; i < threads; i++)
    for (int round = 0; round < rounds; round++) {
      char *volatile block = ALLOCATE(size);
      block[size - 1] = 1;
      RELEASE(block);
    }
}

int main(int argc, char **argv) {
  if (argc != 5)
    return fprintf(stderr, "usage: %s printf|malloc BYTES THREADS ROUNDS\n", argv[0]), 2;
  double best = 1e9;
  for (int launch = 0; launch < LAUNCHES; launch++) {
    double start = omp_get_wtime();
    (strcmp(argv[1], "printf") ? allocate : print_lines)(atoi(argv[3]), atoi(argv[4]), atoi(argv[2]));
    double seconds = omp_get_wtime() - start;
    best = seconds < best ? seconds : best;
  }
  fprintf(stderr, "%.9f %d\n", best, LAUNCHES);
}
