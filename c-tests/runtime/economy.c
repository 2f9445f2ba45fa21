// Counts the copies and allocations that constructs take.
#include "support.h"

enum { MANY = 100000 };

// The simulator's own threads allocate too.
static _Thread_local long allocations;
void *__libc_malloc(size_t), *__libc_realloc(void *, size_t), *__libc_calloc(size_t, size_t);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }

static uint64_t copies(void) {
  return counter("copies");
}

static void typical_constructs(double *present) {
  double sum = 0, fresh[8] = {0};
  struct {
    double scale[4], *p;
  } options = {{1}, fresh};
#pragma omp target teams distribute parallel for reduction(+ : sum) firstprivate(options)
  for (int i = 0; i < 8; i++)
    sum += present[i] * options.scale[0];
#pragma omp target map(options, options.p[0 : 8])
  options.p[1] = 1;
#pragma omp target enter data map(to : fresh)
#pragma omp target update from(fresh)
#pragma omp target exit data map(from : fresh)
}

// Runs with OMPRTL_SIM_MODE=instant, in which the simulator allocates nothing on this thread.
static void warm_constructs_allocate_nothing(void) {
  double present[8] = {0};
#pragma omp target data map(present)
  {
    for (int i = 0; i < 3; i++)
      typical_constructs(present);
    uint64_t copied = copies(), pooled = counter("hsa_amd_memory_pool_allocate"), sent = counter("dispatches");
    allocations = 0;
    for (int i = 0; i < 1000; i++)
      typical_constructs(present);
    CHECK(allocations == 0);
    CHECK(counter("hsa_amd_memory_pool_allocate") == pooled);
    // The sum in and out; the structure and its array in and out; the three data constructs.
    CHECK(copies() - copied == 1000 * (2 + 4 + 3));
    ran_on_device = counter("dispatches") - sent == 2000;
  }
}

typedef struct {
  int n, *values;
} row;
#pragma omp declare mapper(row r) map(r, r.values[0 : r.n])

static void mapper_over_many_elements(void) {
  row *rows = malloc(MANY * sizeof *rows);
  for (int i = 0; i < MANY; i++)
    rows[i] = (row){1 + i % 3, calloc(3, sizeof(int))}, rows[i].values[0] = i;
  int *first = rows[0].values;
  mark_device();
  uint64_t before = copies();
#pragma omp target data map(rows[0 : MANY])
  {
    for (int i = 0; i < MANY; i++)
      rows[i].values[0]++;
#pragma omp target update to(rows[0 : MANY])
#pragma omp target teams distribute parallel for num_teams(4)
    for (int i = 0; i < MANY; i++)
      rows[i].values[rows[i].n - 1] += 10;
  }
  CHECK(copies() - before < 50);
  for (int i = 0; i < MANY; i++)
    CHECK(rows[i].values[0] == i + (i % 3 ? 1 : 11) && rows[i].values[i % 3] >= 10);
  CHECK(rows[0].values == first && !omp_target_is_present(rows, 0) && !omp_target_is_present(first, 0));
}

// A mapper's structure is counted like any other: an inner construct does not copy it.
static void mapper_counts(void) {
  int values[2] = {1, 2};
  row r = {2, values};
#pragma omp target data map(r)
  {
    r.n = 1;
#pragma omp target map(r)
    r.values[0] = r.n * 10;
    CHECK(values[0] == 1);
    r.n = 2;
#pragma omp target map(always, from : r)
    r.values[1]++;
    CHECK(values[0] == 20 && values[1] == 3);
  }
  CHECK(r.values == values && !omp_target_is_present(&r, 0));
  mark_device();
}

static void strided_update(void) {
  static int grid[MANY][4];
#pragma omp target data map(to : grid)
  {
#pragma omp target teams distribute parallel for num_teams(4)
    for (int i = 0; i < MANY; i++)
      grid[i][1] = grid[i][2] = i;
    uint64_t before = copies();
#pragma omp target update from(grid[0 : MANY][1 : 1])
    CHECK(copies() - before < 10);
    for (int i = 0; i < MANY; i++)
      CHECK(grid[i][1] == i && grid[i][2] == 0), grid[i][3] = -i;
#pragma omp target update to(grid[0 : MANY][3 : 1])
    CHECK(copies() - before < 20);
#pragma omp target update from(grid)
    for (int i = 0; i < MANY; i++)
      CHECK(grid[i][2] == i && grid[i][3] == -i);
  }
  mark_device();
}

// Many teams read firstprivate data from device memory, and one team from beside its arguments.
static void firstprivate_data_is_copied_once(void) {
  char letters[3] = {1, 2, 3};
  double weights[5] = {[4] = 10};
  double sums[64] = {0};
#pragma omp target data map(sums)
  {
    uint64_t before = copies();
#pragma omp target teams distribute parallel for num_teams(4) firstprivate(letters, weights)
    for (int i = 0; i < 64; i++)
      sums[i] = letters[i % 3] + weights[4] + (uintptr_t)weights % _Alignof(double);
    CHECK(copies() - before == 1);
#pragma omp target firstprivate(letters, weights)
    sums[0] += letters[2] * weights[4];
    CHECK(copies() - before == 1);
  }
  CHECK(sums[0] == 41 && sums[62] == 13);
  mark_device();
}

static void large_maps_are_pinned_once(void) {
  enum { SIZE = 2 << 20 };
  char *data = calloc(SIZE, 1);
#pragma omp target map(tofrom : data[0 : SIZE])
  data[SIZE - 1] = 7;
  CHECK(data[SIZE - 1] == 7 && counter("hsa_amd_memory_lock_to_pool") == 1 && counter("live_locks") == 0);
  free(data);
  mark_device();
}

// With two GPUs.
static void only_the_used_gpu_starts(void) {
  CHECK(omp_get_num_devices() == 2);
#pragma omp target device(1) map(from : ran_on_device)
  MARK_DEVICE();
  CHECK(counter("device0_queues") == 0 && counter("device1_queues") == 1 && counter("live_executables") == 1);
}

static uint64_t allocations_after_caching(void) {
  enum { SIZE = 8 << 20 };
  void *block = omp_target_alloc(SIZE, 0);
  CHECK(block);
  omp_target_free(block, 0);
  return counter("live_allocations");
}

// With two GPUs.
static void pausing_returns_cached_memory(void) {
  int kept = 41;
#pragma omp target data map(kept)
  {
    uint64_t before = allocations_after_caching();
    CHECK(omp_pause_resource(omp_pause_soft, 1) == 0 && counter("live_allocations") == before);
    CHECK(omp_pause_resource(omp_pause_soft, 0) == 0 && counter("live_allocations") < before);
    before = allocations_after_caching();
    CHECK(omp_pause_resource_all(omp_pause_soft) == 0 && counter("live_allocations") < before);
    CHECK(omp_pause_resource(omp_pause_soft, 7) != 0);
#pragma omp target map(kept)
    kept++;
  }
  CHECK(kept == 42);
  mark_device();
}

MAIN(SCENARIO(pausing_returns_cached_memory), SCENARIO(warm_constructs_allocate_nothing), SCENARIO(mapper_over_many_elements),
     SCENARIO(mapper_counts), SCENARIO(firstprivate_data_is_copied_once),
     SCENARIO(strided_update), SCENARIO(large_maps_are_pinned_once),
     SCENARIO(only_the_used_gpu_starts))
