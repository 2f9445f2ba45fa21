// A stepped section moves its own elements and no others.
#include "check.h"

int main(void) {
  int grid[4][8] = {0};
#pragma omp target enter data map(alloc : grid)
#pragma omp target map(ran_on_device)
  {
    for (int i = 0; i < 32; i++)
      grid[i / 8][i % 8] = 100 + i;
    MARK_DEVICE();
  }
#pragma omp target update from(grid[1 : 2][0 : 3 : 2])
#pragma omp target exit data map(delete : grid)
  for (int i = 0; i < 32; i++) {
    int row = i / 8, column = i % 8;
    int moved = (row == 1 || row == 2) && column % 2 == 0 && column < 6;
    CHECK(grid[row][column] == (moved ? 100 + i : 0));
  }
  return finish();
}
