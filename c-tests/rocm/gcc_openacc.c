// GCC's OpenACC: gangs, workers and vectors, a data region and an asynchronous queue.
#include <openacc.h>
#include <stdio.h>

enum { ROWS = 40, COLUMNS = 100 };

int main(void) {
  static int table[ROWS][COLUMNS];
  int total = 0, on_device = 0;
#pragma acc data create(table)
  {
#pragma acc parallel loop gang worker num_gangs(4) async(1)
    for (int row = 0; row < ROWS; row++)
#pragma acc loop vector
      for (int column = 0; column < COLUMNS; column++) table[row][column] = row + column;
#pragma acc wait(1)
#pragma acc parallel loop collapse(2) num_gangs(4) reduction(+ : total) copy(on_device)
    for (int row = 0; row < ROWS; row++)
      for (int column = 0; column < COLUMNS; column++) {
        total += table[row][column];
        on_device = acc_on_device(acc_device_not_host);
      }
  }
  int passed = on_device && total == ROWS * COLUMNS * (ROWS + COLUMNS - 2) / 2 && table[1][1] == 0;
  puts(passed ? "PASS" : "FAIL");
  return !passed;
}
