// A team's variables reach its threads, whether or not they fit in LDS, and their memory is returned.
#include "check.h"

enum { TEAMS = 4, LENGTH = 1 << 18, STEPS = 80 };

int main(void) {
  static double sums[TEAMS];
  // Together these would overfill the largest default heap.
  for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute num_teams(TEAMS) thread_limit(128) map(sums, ran_on_device)
    for (int team = 0; team < TEAMS; team++) {
      double row[LENGTH];
      int offset = team;
#pragma omp parallel for
      for (int i = 0; i < 4; i++)
        row[i * 1000] = i + offset;
      sums[team] += row[1000] + row[3000];
      if (team == 0)
        MARK_DEVICE();
    }
  }
  for (int team = 0; team < TEAMS; team++)
    CHECK(sums[team] == STEPS * (4 + 2 * team));
  return finish();
}
