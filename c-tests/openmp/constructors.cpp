// Constructors of device globals run once, in order, before the first kernel.
#include "check.h"

#pragma omp declare target
int constructed;

struct Ticket {
  int number;
  __attribute__((noinline, optnone)) Ticket() : number(++constructed) {}
  ~Ticket() { constructed--; }
};
Ticket first, second;
#pragma omp end declare target

int main() {
  for (int round = 0; round < 2; round++) {
    int seen = 0;
#pragma omp target map(seen, ran_on_device)
    {
      seen = 100 * constructed + 10 * first.number + second.number;
      MARK_DEVICE();
    }
    CHECK(seen == 212);
  }
  return finish();
}
