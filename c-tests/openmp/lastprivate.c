// `lastprivate` on a loop over teams and threads gives the last iteration's value under any schedule.
#include "check.h"

#define TRY(...)                                                                                    \
  last = pair[1] = -1;                                                                              \
  _Pragma(#__VA_ARGS__) for (int i = 0; i < end; i++) last = 2 * i, pair[0] = 0, pair[1] = i + 0.5; \
  CHECK(last == 2 * (end - 1) && pair[1] == end - 0.5);
#define EXPANDED(...) TRY(__VA_ARGS__)
#define WITH(...) EXPANDED(omp target teams distribute parallel for lastprivate(last, pair) map(last, pair) __VA_ARGS__)

// The variables of a separate `distribute`, which threads of an inner region write.
static void in_an_inner_region(int threads) {
  int found = -1, row[4] = {0}, ends[4];
  double last = -1;
  long total = 0;
#pragma omp target teams distribute num_teams(3) thread_limit(128) lastprivate(found, last) reduction(+ : total) map(found, last)
  for (int i = 0; i < 7; i++) {
#pragma omp parallel for lastprivate(last) reduction(+ : total) num_threads(threads)
    for (int j = 0; j < 100; j++) {
      if (j == i + 30) found = j;
      last = i + j, total += j;
    }
  }
#pragma omp target teams distribute num_teams(2) firstprivate(row) map(from : ends)
  for (int i = 0; i < 4; i++) {
#pragma omp parallel for num_threads(threads)
    for (int j = 0; j < 4; j++) row[j] = i + j;
    ends[i] = row[3];
  }
  CHECK(ends[0] == 3 && ends[3] == 6);
  CHECK(found == 36 && last == 105 && total == 7 * 4950);
}

#define FOUR(X, n) X(n##0) X(n##1) X(n##2) X(n##3)
#define TWENTY(X, n) FOUR(X, n##0) FOUR(X, n##1) FOUR(X, n##2) FOUR(X, n##3) FOUR(X, n##4)
#define DECLARE(name) int name = one;
#define ADD(name) +name

// The variable that is written comes after twenty others among the region's arguments.
static void after_many_variables(int one) {
  TWENTY(DECLARE, v)
  int found = -1;
#pragma omp target teams distribute num_teams(2) lastprivate(found) map(found)
  for (int i = 0; i < 4; i++) {
#pragma omp parallel for
    for (int j = 0; j < 100; j++)
      if (j == i TWENTY(ADD, v)) found = j;
  }
  CHECK(found == 23);
}

int main(int argc, char **argv) {
  int last;
  double pair[2];
  for (int end = 3; end < 1200; end += 577) {
    WITH(num_teams(3))
    WITH(schedule(static))
    WITH(schedule(static, 4) num_teams(2) dist_schedule(static))
    WITH(schedule(dynamic, 5) num_teams(2))
    WITH(num_threads(70) num_teams(3) dist_schedule(static, 100))
    WITH(schedule(dynamic) num_teams(2) if (parallel : argc == 0))
  }
  in_an_inner_region(128), in_an_inner_region(40);
  after_many_variables(argc > 0);
#pragma omp target map(ran_on_device)
  MARK_DEVICE();
  return finish();
}
