// Members of a struct move separately, and keep their alignment.
#include "check.h"

int main(void) {
  struct {
    int skipped, in;
    double out[3];
    int untouched;
    long both;
  } s = {1, 2, {0}, 4, 5};
  int aligned = 0;
#pragma omp target map(to : s.in) map(from : s.out) map(s.both, aligned, ran_on_device)
  {
    for (int i = 0; i < 3; i++)
      s.out[i] = s.in * i;
    s.both += s.in;
    s.in = -1;
    double *volatile address = s.out;
    aligned = (unsigned long)address % sizeof(double) == 0;
    MARK_DEVICE();
  }
  CHECK(s.skipped == 1 && s.in == 2 && s.out[2] == 4 && s.untouched == 4 && s.both == 7);
  CHECK(aligned);
  return finish();
}
