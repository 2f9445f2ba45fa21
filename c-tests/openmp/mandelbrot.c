// Lanes that leave a loop at different times.
#include "check.h"

enum { SIDE = 24 };

static int escape_time(int row, int column) {
#pragma STDC FP_CONTRACT OFF
  double x = 0, y = 0;
  int steps = 0;
  while (x * x + y * y <= 4 && steps < 40) {
    double next = x * x - y * y + (column / 8.0 - 2);
    y = 2 * x * y + (row / 8.0 - 1.5);
    x = next;
    steps++;
  }
  return steps;
}

int main(void) {
  unsigned char image[SIDE][SIDE];
#pragma omp target teams distribute parallel for collapse(2) map(from : image, ran_on_device)
  for (int row = 0; row < SIDE; row++)
    for (int column = 0; column < SIDE; column++) {
      image[row][column] = escape_time(row, column);
      MARK_DEVICE();
    }
  for (int row = 0; row < SIDE; row++)
    for (int column = 0; column < SIDE; column++)
      CHECK(image[row][column] == escape_time(row, column));
  return finish();
}
