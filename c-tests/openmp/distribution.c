// A loop with a reduction goes to the teams that its `dist_schedule` names, even where that is the default.
#include "check.h"
#include <limits.h>

enum { COUNT = 5000, TEAMS = 3, THREADS = 128 };

int main(int argc, char **argv) {
  int wrong = 0, chunk = THREADS * argc;
#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(THREADS) dist_schedule(static, THREADS) reduction(+ : wrong)
  for (int i = 0; i < COUNT; i++)
    wrong += omp_get_team_num() != i / THREADS % TEAMS;
#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(THREADS) dist_schedule(static, chunk) reduction(+ : wrong)
  for (int i = 0; i < COUNT; i++)
    wrong += omp_get_team_num() != i / chunk % TEAMS;
  CHECK(wrong == 0);

  // A stride of one such chunk for each worker would overflow.
  int count = 0, last = 0;
  chunk = INT_MAX / argc;
#pragma omp target teams distribute parallel for num_teams(TEAMS) dist_schedule(static, chunk) reduction(+ : count)
  for (int i = 0; i < 100; i++)
    count += omp_get_team_num() == 0;
#pragma omp target parallel for schedule(static, chunk) reduction(+ : count) lastprivate(last) map(last, ran_on_device)
  for (int i = 0; i < 100; i++)
    count += omp_get_thread_num() == 0, last = i, MARK_DEVICE();
  CHECK(count == 200 && last == 99);

#if __clang_major__ >= 18
  for (int end = 1000; end < 1200; end += 77) {
#pragma omp target teams distribute parallel for num_teams(TEAMS) lastprivate(last) map(last)
    for (int i = 0; i < end; i++)
      last = 2 * i;
    CHECK(last == 2 * (end - 1));
  }
#endif
  return finish();
}
