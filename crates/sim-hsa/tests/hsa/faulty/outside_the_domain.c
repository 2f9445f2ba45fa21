/* The maths library selects these results and does not compute them. The program's own infinity is no fault,
   nor are integers with the bits of a NaN. */
#include <math.h>

int main(void) {
  int masks[128];
  double logarithms[128], powers[128], distances[128];
#pragma omp target parallel for num_threads(128) map(from : logarithms, powers, distances, masks)
  for (int i = 0; i < 128; i++) {
    masks[i] = i % 3 ? i : i % 2 ? -(1 << 22) : -(1 << 19);
    distances[i] = i % 3 ? INFINITY : i;
    logarithms[i] = log(i == 77 && !FIXED ? -2.0 : i + 1.0);
  }
#pragma omp target parallel for num_threads(128) map(from : powers)
  for (int i = 0; i < 128; i++)
    powers[i] = exp(i == 5 && !FIXED ? 1800.0 : i);
}
