// `new` and `delete` in device code, without the header <new>.
#include "check.h"

struct Counter {
  int *total;
  ~Counter() { ++*total; }
};

int main() {
  int destroyed = 0;
#pragma omp target map(destroyed, ran_on_device)
  for (int round = 0; round < 10; round++) {
    Counter *volatile one = new Counter{&destroyed}, *volatile two = new Counter[2]{{&destroyed}, {&destroyed}};
    delete one;
    delete[] two;
    MARK_DEVICE();
  }
  CHECK(destroyed == 30);
  return finish();
}
