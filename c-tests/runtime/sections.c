// Non-contiguous updates whose bounds are known only at run time, for every small shape.
// One bound is constant, or clang would take the sections for contiguous ones.
#include "../openmp/check.h"

#include <string.h>

enum { A = 3, B = 3, C = 5 };
static struct {
  int tag;
  short cube[A][B][C];
} holder;
static short cube[A][B][C];

static int is_in(int index, int start, int length, int step) {
  return index >= start && (index - start) % step == 0 && (index - start) / step < length;
}

#define EACH(start, length, limit)                                                                 \
  for (int start = 0; start < limit; start++)                                                      \
    for (int length = 1; start + length <= limit; length++)

// With an argument it also updates a member, which only clang 22 describes rightly.
int main(int argc, char **argv) {
  memset(cube, 1, sizeof cube);
  memset(&holder, 1, sizeof holder);
#pragma omp target enter data map(to : cube, holder)
  EACH(a, na, A) EACH(b, nb, B) for (int nc = 0; nc < C; nc++) for (int step = 1; 1 + (nc - 1) * step < C && step < 4; step++) {
#ifndef NAMED
    // Only the section's text tells one stepped element from a row; see doubts.c.
    if (nc == 1 && step > 1)
      continue;
#endif
    memset(cube, 0, sizeof cube);
#pragma omp target update from(cube[a : na][b : nb][1 : nc : step])
    for (int i = 0; i < A * B * C; i++) {
      int moved = is_in(i / (B * C), a, na, 1) && is_in(i / C % B, b, nb, 1) && is_in(i % C, 1, nc, step);
      CHECK(((short *)cube)[i] == (moved ? 0x101 : 0));
    }
    if (argc == 1)
      continue;
    memset(&holder, 0, sizeof holder);
#pragma omp target update from(holder.cube[a : na][b : nb][1 : nc : step])
    CHECK(memcmp(holder.cube, cube, sizeof cube) == 0 && holder.tag == 0);
  }
#pragma omp target map(from : ran_on_device)
  MARK_DEVICE();
  return finish();
}
