// Parallel regions within others, regions of one thread, and regions that use many variables.
#include "check.h"

static int triangle(int n) {
  int sum = 0;
#pragma omp parallel for reduction(+ : sum) schedule(dynamic, 3)
  for (int i = 1; i <= n; i++)
    sum += i;
  return sum;
}

static int describes(int level, int active_level, int threads) {
  return omp_get_level() == level && omp_get_active_level() == active_level && omp_get_num_threads() == threads &&
         omp_in_parallel() == (active_level > 0) && omp_get_thread_num() < threads;
}

#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define SIXTY(X) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5) TEN(X, 6)
#define DECLARE(n) int v##n = n;
#define ADD(n) +v##n

int main(void) {
  long total = 0;
#pragma omp target teams distribute num_teams(2) thread_limit(100) map(total)
  for (int team = 0; team < 3; team++) {
#pragma omp parallel for
    for (int i = 0; i < 20; i++) {
      int part = triangle(i) + triangle(2);
#pragma omp atomic
      total += part;
    }
  }
  CHECK(total == 3 * (1330 + 20 * 3));

  int wrong = 0, never = 0;
#pragma omp target map(wrong, ran_on_device)
  {
    wrong += !describes(0, 0, 1);
#pragma omp parallel num_threads(70) reduction(+ : wrong)
    {
      int thread = omp_get_thread_num();
      // Only some lanes of each wave go deeper.
      if (thread % 3 == 0) {
#pragma omp parallel
#pragma omp parallel
        wrong += !describes(3, 1, 1) || omp_get_ancestor_thread_num(1) != thread || omp_get_team_size(1) != 70 ||
                 omp_get_team_size(2) != 1 || omp_get_team_size(4) != -1;
      }
      wrong += !describes(1, 1, 70) || omp_get_thread_num() != thread;
    }
#pragma omp parallel if (never)
    wrong += !describes(1, 0, 1);
    MARK_DEVICE();
  }
  CHECK(wrong == 0);

  SIXTY(DECLARE)
  int sums[2] = {0, 0};
#pragma omp target parallel for map(sums)
  for (int i = 0; i < 2; i++)
    sums[i] = 0 SIXTY(ADD);
  CHECK(sums[0] == 2370 && sums[1] == 2370);
  return finish();
}
