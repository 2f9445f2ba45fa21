// Reductions of values of several sizes, over teams and loops that fill no wave exactly.
#include "check.h"

// The host's code for a plain `+` would need libatomic.
#pragma omp declare reduction(add : __int128 : omp_out += omp_in)

static __attribute__((noinline)) void with_carries(int count) {
  __int128 sum = 0;
#pragma omp target teams distribute parallel for reduction(add : sum)
  for (int i = 0; i < count; i++) sum += i - 1000;
  CHECK(sum == count * (count - 1L) / 2 - 1000L * count);
}

int main(void) {
  int shapes[][3] = {{1, 1, 7}, {1, 100, 1}, {3, 33, 1000}, {5, 200, 4321}, {70, 64, 999}, {1100, 3, 3500}};
  for (int shape = 0; shape < 6; shape++) {
    int teams = shapes[shape][0], threads = shapes[shape][1], count = shapes[shape][2], bins[3] = {0, 0, 0};
    double sum = 1;
    short largest = -1;
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(threads) \
    reduction(+ : sum, bins) reduction(max : largest) map(ran_on_device)
    for (int i = 0; i < count; i++) {
      sum += i, bins[i % 3]++, largest = i > largest ? i : largest;
      if (i == 0)
        MARK_DEVICE();
    }
    CHECK(sum == 1 + count * (count - 1.0) / 2 && largest == count - 1);
    CHECK(bins[0] == (count + 2) / 3 && bins[1] == (count + 1) / 3 && bins[2] == count / 3);
    with_carries(count);
  }
  return finish();
}
