// `critical` survives the optimiser, wherever it stands and whatever it guards.
#include "check.h"

int main(void) {
  int outside_parallel = 0;
#pragma omp target teams distribute num_teams(3) map(outside_parallel)
  for (int i = 0; i < 12; i++) {
#pragma omp critical
    outside_parallel++;
  }
  CHECK(outside_parallel == 12);

  int of_team = 0;
#pragma omp target teams num_teams(1) thread_limit(256) map(of_team, ran_on_device)
  {
    int sum = 0;
#pragma omp parallel for
    for (int i = 0; i < 300; i++) {
#pragma omp critical
      sum += i;
    }
    of_team = sum, MARK_DEVICE();
  }
  CHECK(of_team == 299 * 150);

  int outer = 0, inner = 0;
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(96) map(outer, inner)
  for (int i = 0; i < 200; i++) {
#pragma omp critical(first)
    {
      outer++;
#pragma omp critical(second)
      inner += i % 2;
    }
  }
  CHECK(outer == 200 && inner == 100);
  return finish();
}
