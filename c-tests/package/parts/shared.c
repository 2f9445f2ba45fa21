#include "parts.h"

int squares_on_device(int count) {
  int sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 1; i <= count; i++)
    sum += omp_is_initial_device() ? 0 : i * i;
  return sum;
}
