// Scalars of each width, a struct and a large array arrive by value and stay behind.
#include "check.h"

int main(void) {
  char c = -3;
  short s = -300;
  long l = 1L << 40;
  float f = 1.5f;
  double d = -2.25, total = 0;
  struct {
    char tag;
    double weight;
  } record = {'x', 8};
  int small[3] = {1, 2, 3}, large[400] = {[399] = 17};
#pragma omp target firstprivate(record, small, large) map(from : total, ran_on_device)
  {
    total = c + s + l + (double)f + d + record.tag + record.weight + small[2] + large[396 - c];
    c = record.tag = small[2] = large[399] = 0;
    MARK_DEVICE();
  }
  CHECK(total == (1L << 40) - 303 - 0.75 + 'x' + 8 + 3 + 17);
  CHECK(c == -3 && record.tag == 'x' && small[2] == 3 && large[399] == 17);
  return finish();
}
