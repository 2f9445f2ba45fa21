// Times one kernel. Without -fopenmp the same source is the native loop.
//
// Usage: PROGRAM small|large [CALLS]
// Prints: best seconds for a call, number of calls, checksum of the first call's result, its seconds,
// and the seconds of all calls. Seconds are processor time, over all threads.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef _OPENMP
#include <omp.h>
#endif

// Allocates and fills the inputs, and maps them.
static void set_up(int large);
static void kernel(void);
// Copies the result back and condenses it.
static double checksum(void);

static uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 33;
}

#define RANDOM_ARRAY(array, count, expression)                                 \
  do {                                                                         \
    array = malloc((size_t)(count) * sizeof *array);                           \
    for (long i = 0; i < (count); i++)                                         \
      array[i] = (expression);                                                 \
  } while (0)

#define UNIT_RANDOM (next_random() % 1024 / 1024.0)

// The weights make the sum depend on where each value is.
#define RETURN_WEIGHTED_SUM(array, count)                                      \
  do {                                                                         \
    double total = 0;                                                          \
    for (long i = 0; i < (count); i++)                                         \
      total += fabs((double)array[i]) * (i % 7 + 1);                           \
    return total;                                                              \
  } while (0)

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static int runs_where_intended(void) {
  int on_host = 0;
#ifdef _OPENMP
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
#endif
  return !on_host;
}

int main(int argc, char **argv) {
  if (argc < 2 || (strcmp(argv[1], "small") && strcmp(argv[1], "large"))) {
    fprintf(stderr, "usage: %s small|large [CALLS]\n", argv[0]);
    return 2;
  }
  if (!runs_where_intended()) {
    fprintf(stderr, "%s: the target region ran on the host\n", argv[0]);
    return 1;
  }
  void (*volatile call)(void) = kernel;
  set_up(!strcmp(argv[1], "large"));
  double first = -now();
  call();
  first += now();
  double answer = checksum(), best = first, spent = 0;
  int calls = 1;
  for (; argc > 2 ? calls < atoi(argv[2]) : first + spent < 0.1; calls++) {
    double start = now();
    call();
    double elapsed = now() - start;
    spent += elapsed;
    best = elapsed < best ? elapsed : best;
  }
  printf("%.9f %d %.17g %.9f %.9f\n", best, calls, answer, first,
         first + spent);
  return 0;
}
