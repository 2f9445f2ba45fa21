// Host threads and tasks that share mappings.
#include "support.h"

#include <pthread.h>

enum { THREADS = 64, ROUNDS = 20, LENGTH = 256 };

// Each thread maps the whole array and writes its own element, so the mapping is forever being
// filled and drained. Whoever leaves last must bring back everyone's writes.
static void shared_result(void) {
  int counts[THREADS] = {0};
#pragma omp parallel num_threads(THREADS)
  for (int round = 0, me = omp_get_thread_num(); round < ROUNDS; round++) {
#pragma omp target map(counts)
    counts[me]++;
  }
  for (int i = 0; i < THREADS; i++)
    CHECK(counts[i] == ROUNDS);
  CHECK(!omp_target_is_present(counts, 0));
  mark_device();
}

static void shared_result_nowait(void) {
  int counts[THREADS * 4] = {0};
  for (int round = 0; round < 4; round++) {
#pragma omp parallel num_threads(8)
#pragma omp for
    for (int i = 0; i < THREADS * 4; i++) {
#pragma omp target nowait map(counts)
      counts[i]++;
    }
  }
  for (int i = 0; i < THREADS * 4; i++)
    CHECK(counts[i] == 4);
  CHECK(!omp_target_is_present(counts, 0));
  mark_device();
}

// No thread may see the input, or the pointer to it, before another's copy has arrived.
static void shared_input(void) {
  static int input[LENGTH];
  struct {
    int *values;
  } view = {input};
#pragma omp parallel num_threads(THREADS)
  for (int round = 1; round <= ROUNDS; round++) {
#pragma omp single
    for (int i = 0; i < LENGTH; i++)
      input[i] = round;
    int seen;
    if (omp_get_thread_num() % 2) {
#pragma omp target map(to : view, view.values[0 : LENGTH]) map(from : seen)
      seen = view.values[LENGTH - 1];
    } else {
#pragma omp target enter data map(to : input)
#pragma omp target map(from : seen)
      seen = input[LENGTH - 1];
#pragma omp target exit data map(release : input)
    }
    CHECK(seen == round);
#pragma omp barrier
  }
  mark_device();
}

// A host task that depends on a region finds its results in place.
static void task_ends_after_its_copies(void) {
  static int rows[8][LENGTH];
#pragma omp parallel num_threads(8)
  {
    int *row = rows[omp_get_thread_num()];
    for (int round = 0; round < 5; round++) {
#pragma omp target enter data nowait map(to : row[0 : LENGTH]) depend(inout : row[0])
#pragma omp target nowait depend(inout : row[0])
      row[LENGTH - 1] += 1;
#pragma omp target update nowait from(row[0 : LENGTH]) depend(inout : row[0])
#pragma omp task depend(inout : row[0])
      CHECK(row[LENGTH - 1] == 3 * round + 1);
#pragma omp target exit data nowait map(from : row[0 : LENGTH]) depend(inout : row[0])
#pragma omp target nowait map(row[0 : LENGTH]) depend(inout : row[0])
      row[LENGTH - 1] += 2;
#pragma omp task depend(inout : row[0])
      CHECK(row[LENGTH - 1] == 3 * round + 3);
    }
#pragma omp taskwait
  }
  mark_device();
}

void *llvm_omp_target_alloc_shared(size_t, int);

// No kernel can end until all have been started, by fewer threads than there are kernels.
static void overlap(void) {
  enum { REGIONS = 12 };
  int *go = llvm_omp_target_alloc_shared(sizeof(int), 0), results[REGIONS] = {0};
  *go = 0;
  for (int i = 0; i < REGIONS; i++) {
#pragma omp target nowait is_device_ptr(go) map(results[i : 1])
    while (!(results[i] = __atomic_load_n(go, __ATOMIC_ACQUIRE)))
      ;
  }
  for (int i = 0; i < REGIONS; i++)
    while (!omp_target_is_present(&results[i], 0))
      usleep(100);
  __atomic_store_n(go, 7, __ATOMIC_RELEASE);
#pragma omp taskwait
  for (int i = 0; i < REGIONS; i++)
    CHECK(results[i] == 7);
  mark_device();
}

static void *use_openmp_briefly(void *unused) {
  mark_device();
  return unused;
}

// libomp then stops the helper threads that would poll the region.
static void thread_ends_beside_a_nowait_region(void) {
  int ended = 0;
  mark_device();
  uint64_t before = counter("dispatches");
#pragma omp target nowait map(ended)
  {
    for (volatile int i = 0; i < 2000000; i++)
      ;
    ended++;
  }
  while (counter("dispatches") == before)
    usleep(100);
  pthread_t thread;
  pthread_create(&thread, NULL, use_openmp_briefly, NULL);
  pthread_join(thread, NULL);
#pragma omp taskwait
  CHECK(ended == 1);
}

// A kernel says that it has started, and then runs until the host lets it end.
static struct gate {
  int has_started, may_end;
} *gate;
#define PASS_GATE(g)                                                                               \
  __atomic_store_n(&g->has_started, 1, __ATOMIC_RELEASE);                                          \
  while (!__atomic_load_n(&g->may_end, __ATOMIC_ACQUIRE))

static void close_gate(void) {
  gate = llvm_omp_target_alloc_shared(sizeof *gate, 0);
  *gate = (struct gate){0, 0};
}

static void wait_for_kernel_to_start(void) {
  while (!__atomic_load_n(&gate->has_started, __ATOMIC_ACQUIRE))
    usleep(100);
}

static void open_gate(void) { __atomic_store_n(&gate->may_end, 1, __ATOMIC_RELEASE); }

// The region makes the mapping, but another construct holds it by the time that the region ends.
static void only_the_last_holder_copies_back(void) {
  int pair[2] = {0, 0};
  close_gate();
  struct gate *g = gate;
#pragma omp target nowait map(pair) is_device_ptr(g)
  {
    PASS_GATE(g);
    pair[0] = 1;
  }
  wait_for_kernel_to_start();
#pragma omp target enter data map(alloc : pair)
  pair[1] = 42;
  open_gate();
#pragma omp taskwait
  CHECK(pair[0] == 0 && pair[1] == 42);
#pragma omp target exit data map(from : pair)
  CHECK(pair[0] == 1);
  mark_device();
}

static int table[LENGTH] = {[LENGTH - 1] = 5};

static void *read_table_behind_gate(void *result) {
  struct gate *g = gate;
  int *seen = result;
#pragma omp target map(to : table) map(from : seen[0 : 1]) is_device_ptr(g)
  {
    PASS_GATE(g);
    *seen = table[LENGTH - 1];
  }
  return NULL;
}

// The kernel that sent the table cannot end until another thread has used the table.
static void sharing_waits_for_no_kernel(void) {
  int first = 0, second = 0;
  pthread_t thread;
  close_gate();
  pthread_create(&thread, NULL, read_table_behind_gate, &first);
  wait_for_kernel_to_start();
#pragma omp target enter data map(to : table)
#pragma omp target map(to : table) map(from : second)
  second = table[LENGTH - 1];
  open_gate();
  pthread_join(thread, NULL);
  CHECK(first == 5 && second == 5);
  mark_device();
}

MAIN(SCENARIO(only_the_last_holder_copies_back), SCENARIO(sharing_waits_for_no_kernel),
     SCENARIO(shared_result), SCENARIO(shared_result_nowait), SCENARIO(shared_input),
     SCENARIO(task_ends_after_its_copies), SCENARIO(overlap),
     SCENARIO(thread_ends_beside_a_nowait_region))
