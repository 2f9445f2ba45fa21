// Each reduction operator, across teams, on several widths.
#include "check.h"

int main(void) {
  enum { N = 2000 };
  long sum = 5;
  double product = 1;
  float least = 1e9f;
  short most = -1;
  unsigned parity = 0, bits = 0;
  char all = 1;
#pragma omp target teams distribute parallel for num_teams(5) map(ran_on_device) \
    reduction(+ : sum) reduction(* : product) reduction(min : least) reduction(max : most) \
    reduction(^ : parity) reduction(| : bits) reduction(&& : all)
  for (int i = 1; i <= N; i++) {
    sum += (long)i << 24;
    product *= i % 100 ? 1 : 2;
    float distance = (i - 700) * (i - 700) + 0.5f;
    least = distance < least ? distance : least;
    most = i % 1234 > most ? i % 1234 : most;
    parity ^= i;
    bits |= 1u << i % 29;
    all = all && i != 1500;
    MARK_DEVICE();
  }
  CHECK(sum == 5 + ((long)N * (N + 1) / 2 << 24));
  CHECK(product == 1 << 20);
  CHECK(least == 0.5f);
  CHECK(most == 1233);
  CHECK(parity == N);
  CHECK(bits == (1u << 29) - 1);
  CHECK(!all);
  return finish();
}
