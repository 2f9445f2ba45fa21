// More teams than the device runtime's 1,024 reduction slots, launched twice.
#include "check.h"

int main(void) {
  enum { TEAMS = 1100, N = TEAMS * 64 };
  for (int round = 1; round <= 2; round++) {
    long sum = 0;
#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(64) \
    reduction(+ : sum) map(ran_on_device)
    for (int i = 0; i < N; i++) {
      sum += i * round;
      MARK_DEVICE();
    }
    CHECK(sum == (long)N * (N - 1) / 2 * round);
  }
  return finish();
}
