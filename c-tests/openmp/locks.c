// Simple and nestable locks.
#include "check.h"

enum { LOCKS = 64, THREADS = 256 };

int main(void) {
  static omp_lock_t locks[LOCKS];
  static int counts[LOCKS];
  int threads = 0, by_testing = 0;
#pragma omp target parallel num_threads(THREADS) map(locks, counts, threads, by_testing)
  {
    int thread = omp_get_thread_num();
    if (thread < LOCKS)
      omp_init_lock(&locks[thread]);
#pragma omp barrier
    // Each wave wants the same locks, one for each lane, in an order of its own.
    int mine = (thread + thread / LOCKS * 7) % LOCKS;
    omp_set_lock(&locks[mine]);
    counts[mine]++;
    omp_unset_lock(&locks[mine]);
#pragma omp barrier
    int has_it = omp_test_lock(&locks[0]);
#pragma omp barrier
    if (has_it)
      by_testing++, threads = omp_get_num_threads(), omp_unset_lock(&locks[0]);
  }
  CHECK(threads == THREADS && by_testing == 1);
  for (int i = 0; i < LOCKS; i++)
    CHECK(counts[i] == THREADS / LOCKS);

  omp_nest_lock_t nestable;
  int depth = 0, teams = 0;
#pragma omp target data map(alloc : nestable)
  {
#pragma omp target map(ran_on_device)
    omp_init_nest_lock(&nestable), MARK_DEVICE();
#pragma omp target teams distribute parallel for num_teams(6) num_threads(1) map(depth, teams)
    for (int i = 0; i < 6; i++) {
      omp_set_nest_lock(&nestable);
      omp_set_nest_lock(&nestable);
      depth += omp_test_nest_lock(&nestable);
      omp_unset_nest_lock(&nestable);
      omp_unset_nest_lock(&nestable);
      teams++;
      omp_unset_nest_lock(&nestable);
    }
  }
  CHECK(depth == 18 && teams == 6);
  return finish();
}
