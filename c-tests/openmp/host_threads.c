// Host threads launch at once, each mapping a table that they all share.
#include "check.h"

enum { THREADS = 8, ROUNDS = 10, N = 100 };
static int table[N];

int main(void) {
  for (int i = 0; i < N; i++)
    table[i] = 3 * i;
  int on_device = 0;
#pragma omp parallel for num_threads(THREADS) reduction(+ : on_device)
  for (int job = 0; job < THREADS * ROUNDS; job++) {
    int out[N], on_host = 1;
#pragma omp target teams distribute parallel for map(to : table) map(from : out, on_host)
    for (int i = 0; i < N; i++) {
      out[i] = table[i] + job;
      on_host = omp_is_initial_device();
    }
    for (int i = 0; i < N; i++)
      CHECK(out[i] == 3 * i + job);
    on_device += !on_host;
  }
  ran_on_device = on_device == THREADS * ROUNDS;
  return finish();
}
