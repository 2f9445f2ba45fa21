/* The maths library selects these results and does not compute them. The program's own infinity is no fault. */
#include <math.h>

int main(void) {
  double logarithms[128], powers[128], distances[128];
#pragma omp target parallel for num_threads(128) map(from : logarithms, powers, distances)
  for (int i = 0; i < 128; i++) {
    distances[i] = i % 3 ? INFINITY : i;
    logarithms[i] = log(i == 77 && !FIXED ? -2.0 : i + 1.0);
  }
#pragma omp target parallel for num_threads(128) map(from : powers)
  for (int i = 0; i < 128; i++)
    powers[i] = exp(i == 5 && !FIXED ? 1800.0 : i);
}
