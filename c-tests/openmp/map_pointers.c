// Attached pointers lead to device data there, and stay the host's here.
#include "check.h"

struct row {
  int length, *values;
};

int main(void) {
  enum { ROWS = 3, N = 8 };
  int storage[ROWS][N] = {0};
  struct row rows[ROWS];
  for (int r = 0; r < ROWS; r++)
    rows[r] = (struct row){N, storage[r]};
#pragma omp target enter data map(to : rows)
  for (int r = 0; r < ROWS; r++) {
#pragma omp target enter data map(to : rows[r].values[2 : N - 2])
  }
  rows[1].length = 4;
#pragma omp target update to(rows)
#pragma omp target map(ran_on_device)
  {
    for (int r = 0; r < ROWS; r++) {
      for (int i = 2; i < rows[r].length; i++)
        rows[r].values[i] = 10 * r + i;
      rows[r].length = -r;
    }
    MARK_DEVICE();
  }
#pragma omp target update from(rows)
  for (int r = 0; r < ROWS; r++) {
    CHECK(rows[r].values == storage[r] && rows[r].length == -r);
#pragma omp target exit data map(from : rows[r].values[2 : N - 2])
  }
#pragma omp target exit data map(delete : rows)
  CHECK(storage[0][1] == 0 && storage[1][3] == 13 && storage[1][4] == 0 && storage[2][7] == 27);
  return finish();
}
