// Sizes at and past what the device allows, and requests that cannot be met.
#include "support.h"

#include <sys/mman.h>

void *llvm_omp_target_lock_mem(void *, size_t, int);
void llvm_omp_target_unlock_mem(void *, int);

static void zero_sizes(void) {
  int array[4] = {1}, *none = NULL, n = 0, visits = 0;
#pragma omp target enter data map(to : array[0 : n], none[0 : n])
#pragma omp target teams distribute parallel for map(array[0 : n], none[0 : n], visits)
  for (int i = 0; i < n; i++)
    visits++;
#pragma omp target update from(array[0 : n])
#pragma omp target exit data map(from : array[0 : n])
  CHECK(visits == 0 && array[0] == 1 && !omp_target_is_present(array, 0));
  CHECK(omp_target_alloc(0, 0) == NULL);
  CHECK(omp_target_memcpy(NULL, NULL, 0, 0, 0, 0, omp_get_initial_device()) == 0);
  mark_device();
}

// Each team gets one block of iterations and visits only its last, which the optimiser sees.
static void trip_count_past_32_bits(void) {
  unsigned long count = 0, n = (1ul << 33) + 5;
#pragma omp target teams map(count) num_teams(4) thread_limit(1)
  {
    unsigned long own = 0;
#pragma omp distribute
    for (unsigned long i = 0; i < n; i++)
      own++;
#pragma omp atomic
    count += own;
  }
  CHECK(count == n);
  mark_device();
}

static void clamped_clauses(void) {
  int visits[300] = {0}, threads = 0;
#pragma omp target teams distribute parallel for num_teams(1 << 30) thread_limit(1 << 20)          \
    map(visits, threads)
  for (int i = 0; i < 300; i++)
    visits[i]++, threads = omp_get_num_threads();
  for (int i = 0; i < 300; i++)
    CHECK(visits[i] == 1);
  CHECK(threads >= 1 && threads <= 1024);
  mark_device();
}

// Runs with OMPRTL_SIM_MODE=instant, so only the launch is checked. The loop steps an int by the
// number of all threads.
static void most_teams(void) {
  int visits[300] = {0};
#pragma omp target teams distribute parallel for num_teams(INT32_MAX) thread_limit(1024) map(visits)
  for (int i = 0; i < 300; i++)
    visits[i]++;
  ran_on_device = counter("dispatches") == 1;
}

static void too_much_team_memory(void) {
  int bytes = 1 << 20;
#pragma omp target ompx_dyn_cgroup_mem(bytes) map(from : ran_on_device)
  MARK_DEVICE();
}

static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

static void recursion(void) {
  int n = 10;
#pragma omp target map(n)
  n = fibonacci(n);
}

// What two source files built by clang 16 do, if only one has the directive.
void __tgt_register_requires(int64_t);
static void requirements_disagree(void) {
  __tgt_register_requires(1);
  __tgt_register_requires(8);
}

// Only the pages that are touched take memory, on either side.
static void buffer_past_4_gib(void) {
  size_t n = (4ul << 30) + 4096;
  char *big = mmap(NULL, n, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  big[n - 2] = 5;
#pragma omp target data map(alloc : big[0 : n])
  {
#pragma omp target update to(big[n - 2 : 1])
#pragma omp target map(always, from : big[n - 1 : 1])
    big[n - 1] = big[n - 2] + 1;
  }
  CHECK(big[n - 1] == 6 && big[4095] == 0);
  mark_device();
}

// The device has 64 MiB.
static void allocation_fails_and_recovers(void) {
  void *blocks[100];
  int count = 0;
  mark_device();
  while (count < 100 && (blocks[count] = omp_target_alloc(1 << 20, 0)))
    count++;
  CHECK(count > 50 && count < 64);
  CHECK(omp_target_alloc(SIZE_MAX, 0) == NULL);
  while (count)
    omp_target_free(blocks[--count], 0);
  // This fits only if the cache gives back what it holds.
  void *large = omp_target_alloc(62 << 20, 0);
  CHECK(large);
  omp_target_free(large, 0);
  mark_device();
}

// The device has 1 GiB, which holds 31 of these. Rounding sizes up must not take much of it.
static void large_arrays_fill_the_device(void) {
  int count = 0;
  mark_device();
  while (count < 40 && omp_target_alloc((32 << 20) + 4096, 0))
    count++;
  CHECK(count >= 30 && count <= 31);
}

static void map_too_large(void) {
  size_t n = 100 << 20;
  char *field = malloc(n);
#pragma omp target enter data map(alloc : field[0 : n])
}

static void negative_length(void) {
  int array[4], n = -1;
#pragma omp target enter data map(to : array[0 : n])
}

static void partial_overlap(void) {
  int array[8];
#pragma omp target enter data map(alloc : array[0 : 4])
#pragma omp target enter data map(alloc : array[2 : 4])
}

static void not_present(void) {
  int array[8];
#pragma omp target update to(present : array)
}

static void no_such_device(void) {
#pragma omp target device(5) map(from : ran_on_device)
  MARK_DEVICE();
}

static void routines_refuse_bad_arguments(void) {
  int value, other, host = omp_get_initial_device();
  void *memory = omp_target_alloc(64, 0);
  CHECK(omp_target_alloc(8, 5) == NULL);
  CHECK(omp_target_memcpy(memory, &value, 4, 0, 0, -7, host) != 0);
  CHECK(omp_target_memcpy(memory, NULL, 4, 0, 0, 0, host) != 0);
  CHECK(omp_target_disassociate_ptr(&value, 0) != 0);
  CHECK(omp_target_associate_ptr(&value, memory, 4, 0, 0) == 0);
  CHECK(omp_target_associate_ptr(&value, memory, 4, 0, 0) == 0);
  CHECK(omp_target_associate_ptr(&value, memory, 4, 8, 0) != 0);
  CHECK(omp_target_disassociate_ptr(&value, 0) == 0);
  omp_target_free(&other, 0);
  omp_target_free(memory, 0);
  mark_device();
}

// Someone else has pinned the middle of the buffer, and then all of it.
static void pinned_by_others(void) {
  enum { SIZE = 4 << 20 };
  mark_device();
  void *hsa = dlopen("libhsa-runtime64.so", RTLD_LAZY | RTLD_NOLOAD), *alias;
  int (*lock)(void *, size_t, void *, int, void **) = dlsym(hsa, "hsa_amd_memory_lock");
  int (*unlock)(void *) = dlsym(hsa, "hsa_amd_memory_unlock");
  char *buffer = aligned_alloc(4096, SIZE);
  for (int whole = 0; whole < 2; whole++) {
    char *pinned = whole ? buffer : buffer + SIZE / 4;
    memset(buffer, 1, SIZE);
    CHECK(lock(pinned, whole ? SIZE : SIZE / 2, NULL, 0, &alias) == 0);
#pragma omp target map(buffer[0 : SIZE])
    buffer[0]++, buffer[SIZE / 2]++, buffer[SIZE - 1]++;
    CHECK(buffer[0] == 2 && buffer[1] == 1 && buffer[SIZE / 2] == 2 && buffer[SIZE - 1] == 2);
    CHECK(counter("live_locks") == 1);
    CHECK(unlock(pinned) == 0);
  }
  CHECK(llvm_omp_target_lock_mem(buffer, SIZE, 0));
#pragma omp target map(buffer[8 : 8])
  buffer[8]++;
  llvm_omp_target_unlock_mem(buffer, 0);
  CHECK(buffer[8] == 2 && counter("live_locks") == 0);
}

MAIN(SCENARIO(zero_sizes), SCENARIO(trip_count_past_32_bits), SCENARIO(clamped_clauses),
     SCENARIO(too_much_team_memory), SCENARIO(buffer_past_4_gib),
     SCENARIO(allocation_fails_and_recovers), SCENARIO(map_too_large), SCENARIO(negative_length),
     SCENARIO(partial_overlap), SCENARIO(not_present), SCENARIO(no_such_device),
     SCENARIO(routines_refuse_bad_arguments), SCENARIO(pinned_by_others), SCENARIO(recursion),
     SCENARIO(requirements_disagree), SCENARIO(large_arrays_fill_the_device), SCENARIO(most_teams))
