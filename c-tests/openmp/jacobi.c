// Many launches over resident data, swapping two buffers.
#include "check.h"

enum { N = 200, STEPS = 30 };

static void relax(int on_device, double *from, double *to) {
#pragma omp target data if (on_device) map(from[ : N], to[ : N])
  for (int step = 0; step < STEPS; step++) {
    double *in = step % 2 ? to : from, *out = step % 2 ? from : to;
#pragma omp target teams distribute parallel for if (target : on_device) map(ran_on_device)
    for (int i = 1; i < N - 1; i++) {
      out[i] = (in[i - 1] + in[i + 1]) / 2;
      if (i == 1)
        MARK_DEVICE();
    }
  }
}

int main(void) {
  static double host[2][N], device[2][N];
  host[0][N / 2] = device[0][N / 2] = 1;
  relax(0, host[0], host[1]);
  relax(1, device[0], device[1]);
  CHECK(host[0][N / 2 + STEPS] > 0);
  for (int i = 0; i < N; i++)
    CHECK(device[0][i] == host[0][i]);
  return finish();
}
