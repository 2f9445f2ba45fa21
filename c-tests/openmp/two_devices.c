// Two devices keep their own globals, and copy from one to the other.
#include "check.h"

#pragma omp declare target
int launches;
#pragma omp end declare target

int main(void) {
  enum { N = 300 };
  CHECK(omp_get_num_devices() >= 2);
  int *first = omp_target_alloc(N * sizeof(int), 0), *second = omp_target_alloc(N * sizeof(int), 1);
  int out[N], number = -1, seen = -1;
#pragma omp target device(0) is_device_ptr(first)
  {
    for (int i = 0; i < N; i++)
      first[i] = i * i;
    launches++;
  }
  CHECK(omp_target_memcpy(second, first, N * sizeof(int), 0, 0, 1, 0) == 0);
#pragma omp target device(1) is_device_ptr(second) map(from : out, number, seen, ran_on_device)
  {
    for (int i = 0; i < N; i++)
      out[i] = second[i] + 1;
    number = omp_get_device_num();
    seen = launches;
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++)
    CHECK(out[i] == i * i + 1);
  CHECK(number == 1 && seen == 0);
  omp_target_free(first, 0);
  omp_target_free(second, 1);
  return finish();
}
