// A collapsed loop nest over doubles.
#include "check.h"

enum { N = 37 };
static double a[N][N], b[N][N], c[N][N];

int main(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      a[i][j] = i - j, b[i][j] = (i * j) % 7;
#pragma omp target teams distribute parallel for collapse(2) map(to : a, b) map(from : c, ran_on_device)
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      double sum = 0;
      for (int k = 0; k < N; k++)
        sum += a[i][k] * b[k][j];
      c[i][j] = sum;
      MARK_DEVICE();
    }
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      int sum = 0;
      for (int k = 0; k < N; k++)
        sum += (i - k) * ((k * j) % 7);
      CHECK(c[i][j] == sum);
    }
  return finish();
}
