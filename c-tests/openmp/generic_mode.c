// Sequential code between parallel regions, sharing its locals with the workers.
#include "check.h"

enum { TEAMS = 3, N = 150 };

// Opaque side effects keep the optimiser from turning the kernel into an SPMD one.
__attribute__((noinline, optnone)) static int advance(int *counter) { return ++*counter; }

int main(void) {
  int out[TEAMS][N], counters[TEAMS] = {0}, sums[TEAMS];
#pragma omp target teams distribute num_teams(TEAMS) map(from : out, sums, ran_on_device) map(counters)
  for (int team = 0; team < TEAMS; team++) {
    int scale = advance(&counters[team]) + team;
#pragma omp parallel for
    for (int i = 0; i < N; i++)
      out[team][i] = i * scale;
    int offset = advance(&counters[team]), sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++)
      sum += out[team][N - 1 - i] + offset;
    sums[team] = sum;
    MARK_DEVICE();
  }
  for (int team = 0; team < TEAMS; team++) {
    CHECK(counters[team] == 2);
    CHECK(out[team][N - 1] == (N - 1) * (team + 1));
    CHECK(sums[team] == N * (N - 1) / 2 * (team + 1) + 2 * N);
  }
  return finish();
}
