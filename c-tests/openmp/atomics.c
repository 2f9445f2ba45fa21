// Atomic update, capture and compare from many teams.
#include "check.h"

enum { N = 768 };
static int tickets[N];

int main(void) {
  struct {
    int next, most;
    long wide;
    unsigned mask;
    float single;
    double twice;
    short narrow;
  } s = {0};
#pragma omp target teams distribute parallel for num_teams(6) map(s, tickets, ran_on_device)
  for (int i = 0; i < N; i++) {
    int ticket;
#pragma omp atomic capture
    ticket = s.next++;
    tickets[ticket] += 1;
#pragma omp atomic
    s.wide -= 1L << 33;
#pragma omp atomic
    s.mask |= 1u << i % 32;
#pragma omp atomic
    s.single += 0.5f;
#pragma omp atomic
    s.twice += i;
#pragma omp atomic
    s.narrow += 2;
#pragma omp atomic compare
    if (s.most < i) { s.most = i; }
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++)
    CHECK(tickets[i] == 1);
  CHECK(s.wide == -((long)N << 33));
  CHECK(s.mask == ~0u);
  CHECK(s.single == N / 2);
  CHECK(s.twice == N * (N - 1) / 2);
  CHECK(s.narrow == 2 * N);
  CHECK(s.most == N - 1);
  return finish();
}
