// `lastprivate` on a loop over teams and threads gives the last iteration's value under any schedule.
#include "check.h"

#define TRY(...)                                                                                    \
  last = pair[1] = -1;                                                                              \
  _Pragma(#__VA_ARGS__) for (int i = 0; i < end; i++) last = 2 * i, pair[0] = 0, pair[1] = i + 0.5; \
  CHECK(last == 2 * (end - 1) && pair[1] == end - 0.5);
#define EXPANDED(...) TRY(__VA_ARGS__)
#define WITH(...) EXPANDED(omp target teams distribute parallel for lastprivate(last, pair) map(last, pair) __VA_ARGS__)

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
#pragma omp target map(ran_on_device)
  MARK_DEVICE();
  return finish();
}
