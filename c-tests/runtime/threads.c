// Host threads and tasks that share mappings.
#include "support.h"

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
  enum { REGIONS = 6 };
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

MAIN(SCENARIO(shared_result), SCENARIO(shared_result_nowait), SCENARIO(shared_input),
     SCENARIO(task_ends_after_its_copies), SCENARIO(overlap))
