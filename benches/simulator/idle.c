// Prints the milliseconds of processor time that a process uses in the second after a long kernel.
#include <omp.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(void) {
  int on_device = 0;
#pragma omp target teams distribute parallel for reduction(+ : on_device)
  for (int i = 0; i < 1 << 22; i++)
    on_device += !omp_is_initial_device();
  clock_t start = clock();
  sleep(1);
  printf("%.2f\n", (clock() - start) * 1e3 / CLOCKS_PER_SEC);
  return on_device != 1 << 22;
}
