// Every requested team runs once, with no more threads than its limit.
#include "check.h"

static void launch(int teams, int limit) {
  int visits[40] = {0}, threads[40] = {0}, team_count = 0;
#pragma omp target teams num_teams(teams) thread_limit(limit) map(visits, threads, team_count, ran_on_device)
#pragma omp parallel
  {
#pragma omp atomic
    visits[omp_get_team_num()]++;
    if (omp_get_thread_num() == 0) {
      threads[omp_get_team_num()] = omp_get_num_threads();
      team_count = omp_get_num_teams();
      MARK_DEVICE();
    }
  }
  CHECK(team_count == teams);
  for (int team = 0; team < 40; team++) {
    CHECK(visits[team] == threads[team]);
    CHECK(team < teams ? threads[team] >= 1 && threads[team] <= limit : threads[team] == 0);
  }
}

int main(void) {
  launch(1, 1);
  launch(7, 64);
  launch(33, 100);
  launch(2, 5000);
  return finish();
}
