// faults NAME [mended]: makes one mistake in mapping data, or runs its corrected twin.
// Only the twin checks its result, so a faulty run fails by the report alone.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define N 2048
static double a[N], b[N];
static int mended;

#pragma omp declare target
double factor;
#pragma omp end declare target

void *llvm_omp_target_alloc_shared(size_t, int);

static int missing_update_from(void) {
  int right;
#pragma omp target data map(to : a[0 : N])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) a[i] += 1;
#pragma omp target update from(a) if (mended)
    right = a[5] == 6;
  }
  return right;
}

static int missing_update_to(void) {
#pragma omp target data map(to : a[0 : N]) map(from : b)
  {
    a[5] = -1;
#pragma omp target update to(a[5]) if (mended)
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) b[i] = a[i];
  }
  return b[5] == -1;
}

static int missing_update_of_global(void) {
  factor = 2;
#pragma omp target update to(factor)
  factor = 3;
#pragma omp target update to(factor) if (mended)
#pragma omp target map(from : b[0 : 1])
  b[0] = factor;
  return b[0] == 3;
}

static __attribute__((noinline)) void square(int *values, int count) {
#pragma omp target data map(to : values[0 : count])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < count; i++) values[i] *= values[i];
#pragma omp target update from(values[0 : count]) if (mended)
  }
}

static int missing_from_on_heap(void) {
  int *values = malloc(10 * sizeof(int));
  for (int i = 0; i < 10; i++) values[i] = i;
  square(values, 10);
  printf("a system call between the kernel and the read\n");
  fflush(stdout);
  return values[3] == 9;
}

static int missing_from_on_stack(void) {
  int values[10] = {0, 1, 2, 3};
  square(values, 10);
  return values[3] == 9;
}

static int read_by_another_thread(void) {
  int *values = calloc(N, sizeof(int)), right = 0;
  values[3] = 3;
  square(values, N);
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1) right = values[3] == 9;
  return right;
}

static int written_to_a_file(void) {
  int values[4] = {0, 1, 2, 3}, ends[2], result[4];
  square(values, 4);
  if (pipe(ends) != 0 || write(ends[1], values, sizeof values) != sizeof values) return 0;
  return read(ends[0], result, sizeof result) == sizeof result && result[3] == 9;
}

static int copied_by_the_c_library(void) {
  int *values = calloc(N, sizeof(int)), *message = malloc(N * sizeof(int));
  void *(*volatile copy)(void *, const void *, size_t) = memcpy;
  values[N / 2] = 3;
  square(values, N);
  copy(message, values, N * sizeof(int));
  return message[N / 2] == 9;
}

static int never_written(void) {
#pragma omp target data map(from : a[0 : N])
  {
#pragma omp target update to(a) if (mended)
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N / 2; i++) a[i] = 1;
  }
  return a[N - 1] == N - 1;
}

static int copy_back_overwrites(void) {
#pragma omp target data map(tofrom : a[0 : N])
  {
#pragma omp target teams distribute parallel for
    for (int i = 1; i < N; i++) a[i] += 1;
    a[0] = 7;
#pragma omp target update to(a[0]) if (mended)
  }
  return a[0] == 7;
}

static int update_overwrites(void) {
#pragma omp target data map(tofrom : a[0 : N])
  {
#pragma omp target teams distribute parallel for
    for (int i = 1; i < N; i++) a[i] += 1;
#pragma omp target update from(a) if (mended)
    a[0] = 7;
#pragma omp target update to(a)
  }
  return a[0] == 7 && a[5] == 5 + mended;
}

static int missing_taskwait(void) {
  // The flags hold the region back until the host has read.
  int *flags = llvm_omp_target_alloc_shared(2 * sizeof(int), 0);
  flags[0] = 0, flags[1] = mended;
#pragma omp target map(tofrom : a[0 : N]) is_device_ptr(flags) nowait
  {
    __atomic_store_n(&flags[0], 1, __ATOMIC_SEQ_CST);
    while (!__atomic_load_n(&flags[1], __ATOMIC_SEQ_CST)) {}
    a[1000] = -1;
  }
  while (!__atomic_load_n(&flags[0], __ATOMIC_SEQ_CST)) usleep(1000);
  if (mended) {
#pragma omp taskwait
  }
  int right = *(volatile double *)&a[1000] == -1;
  __atomic_store_n(&flags[1], 1, __ATOMIC_SEQ_CST);
#pragma omp taskwait
  return right;
}

static int missing_exit(void) {
  for (int round = 0; round < 3; round++) {
    double *row = a + 100 * round;
#pragma omp target enter data map(to : row[0 : 100])
#pragma omp target
    row[0] = 1;
#pragma omp target exit data map(from : row[0 : 100]) if (mended)
  }
  return 1;
}

static int section_past_the_array(void) {
  // A hole follows the array.
  int *values = mmap(NULL, sizeof(int[3 * N]), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int count = mended ? N : 3 * N;
#pragma omp target data map(from : values[0 : count])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) values[i] = i;
    munmap(values + N, sizeof(int[N]));
  }
  return values[5] == 5;
}

// Stands in for MPI, which copies small messages.
__attribute__((noinline)) int MPI_Send(const double *values, double *message) {
  void *(*volatile copy)(void *, const void *, size_t) = memcpy;
  return copy(message, values, sizeof(double[N])) != NULL;
}

static int every_other_is_sent(void) {
#pragma omp target data map(to : a[0 : N])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i += 2) a[i] += i == 1000;
#pragma omp target update from(a) if (mended)
    MPI_Send(a, b);
  }
  return b[1000] == 1001;
}

// The addresses that follow are the host's too.
static int send_from_malloc(int length, int excess) {
  int *values = calloc(length, sizeof(int)), count = mended ? length : length + excess, first = 1;
#pragma omp target map(to : values[0 : count]) map(from : first)
  first = values[0];
  free(values);
  return first == 0;
}

static int section_past_a_small_block(void) { return send_from_malloc(1002, 1); }

// A block of this size gets pages of its own.
static int section_past_a_large_block(void) { return send_from_malloc(9 << 20, N); }

int main(int argc, char **argv) {
  mended = argc > 2;
  for (int i = 0; i < N; i++) a[i] = i;
#define RUN(scenario) \
  if (strcmp(argv[1], #scenario) == 0) return scenario() || !mended ? 0 : 3
  RUN(missing_update_from);
  RUN(missing_update_to);
  RUN(missing_update_of_global);
  RUN(missing_from_on_heap);
  RUN(missing_from_on_stack);
  RUN(read_by_another_thread);
  RUN(written_to_a_file);
  RUN(copied_by_the_c_library);
  RUN(never_written);
  RUN(copy_back_overwrites);
  RUN(update_overwrites);
  RUN(missing_taskwait);
  RUN(missing_exit);
  RUN(every_other_is_sent);
  RUN(section_past_the_array);
  RUN(section_past_a_small_block);
  RUN(section_past_a_large_block);
  return 2;
}
