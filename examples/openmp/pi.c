// Integrates 4 / (1 + x^2) over [0, 1] on the GPU.
#include <math.h>
#include <omp.h>
#include <stdio.h>

int main(void) {
  const int steps = 1000000;
  double sum = 0;
  int on_host = 0;

#pragma omp target teams distribute parallel for reduction(+ : sum) reduction(| : on_host)
  for (int i = 0; i < steps; i++) {
    double x = (i + 0.5) / steps;
    sum += 4 / (1 + x * x);
    on_host |= omp_is_initial_device();
  }

  double pi = sum / steps;
  int is_right = fabs(pi - acos(-1)) < 1e-9;
  printf("pi = %.9f, computed on the %s: %s\n", pi, on_host ? "host" : "GPU", is_right ? "right" : "WRONG");
  return is_right && !on_host ? 0 : 1;
}
