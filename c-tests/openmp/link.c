// A `link` global has device storage only while it is mapped.
#include "check.h"

int table[64];
#pragma omp declare target link(table)

static int look_up(int i) { return table[i]++; }

int main(void) {
  for (int round = 1; round <= 2; round++) {
    int found;
    table[9] = 10 * round;
#pragma omp target map(table) map(from : found, ran_on_device)
    {
      found = look_up(9);
      MARK_DEVICE();
    }
    CHECK(found == 10 * round && table[9] == found + 1);
    CHECK(!omp_target_is_present(table, omp_get_default_device()));
  }
  return finish();
}
