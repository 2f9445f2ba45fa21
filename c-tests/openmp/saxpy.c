// A combined loop whose length is no multiple of the wave size.
#include "check.h"

enum { N = 10007 };
static float x[N], y[N];

int main(void) {
  float a = 3;
  for (int i = 0; i < N; i++)
    x[i] = i, y[i] = 2 * i;
#pragma omp target teams distribute parallel for map(to : x) map(y, ran_on_device)
  for (int i = 0; i < N; i++) {
    y[i] += a * x[i];
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++)
    CHECK(y[i] == 5 * i);
  return finish();
}
