// Representative uses of the runtime, for fail-each-call. A routine's failure gives status 3.
#include "support.h"

int total = 5;
#pragma omp declare target(total)

static void regions(void) {
  int values[64], sum = 0;
  struct {
    int n, *p;
  } view = {64, values};
  for (int i = 0; i < 64; i++)
    values[i] = i;
#pragma omp target data map(view, view.p[0 : 64])
  {
#pragma omp target teams distribute parallel for reduction(+ : sum) num_teams(2)
    for (int i = 0; i < 64; i++)
      sum += view.p[i]++;
#pragma omp target update from(values[0 : 4])
    CHECK(values[3] == 4);
#pragma omp target nowait firstprivate(values) map(from : ran_on_device)
    total += values[3], MARK_DEVICE();
#pragma omp taskwait
  }
#pragma omp target update from(total)
  CHECK(sum == 63 * 32 && values[63] == 64 && total == 9);
}

static void routines(void) {
  enum { SIZE = 2 << 20 };
  mark_device();
  int host = omp_get_initial_device();
  char *buffer = calloc(SIZE, 1), *memory = omp_target_alloc(SIZE, 0);
  buffer[SIZE - 1] = 7;
  if (!memory || omp_target_memcpy(memory, buffer, SIZE, 0, 0, 0, host))
    exit(3);
  omp_target_memset(memory, 1, 100, 0);
  if (omp_target_memcpy(buffer, memory, SIZE, 0, 0, host, 0))
    exit(3);
  omp_target_free(memory, 0);
  CHECK(buffer[99] == 1 && buffer[100] == 0 && buffer[SIZE - 1] == 7);
}

MAIN(SCENARIO(regions), SCENARIO(routines))
