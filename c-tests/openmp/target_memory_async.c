// Asynchronous copies ordered by dependence objects, `memset` and `omp_get_mapped_ptr`.
#include "check.h"

int main(void) {
  enum { N = 256 };
  int device = omp_get_default_device(), host = omp_get_initial_device();
  unsigned char data[N], in[N / 2], out[N];
  for (int i = 0; i < N / 2; i++)
    in[i] = i;
  CHECK(omp_get_mapped_ptr(data, device) == NULL);
#pragma omp target enter data map(alloc : data)
  unsigned char *buffer = omp_get_mapped_ptr(data, device);
  CHECK(omp_get_mapped_ptr(data + 5, device) == buffer + 5);
  CHECK(omp_target_memset(buffer, 200, N, device) == buffer);

  omp_depend_t order;
#pragma omp depobj(order) depend(inout : data)
  CHECK(omp_target_memcpy_async(buffer, in, sizeof in, 0, 0, device, host, 1, &order) == 0);
#pragma omp target nowait depend(inout : data) map(ran_on_device)
  {
    for (int i = 0; i < N; i++)
      data[i]++;
    MARK_DEVICE();
  }
  CHECK(omp_target_memcpy_async(out, buffer, N, 0, 0, host, device, 1, &order) == 0);
#pragma omp taskwait
#pragma omp depobj(order) destroy
#pragma omp target exit data map(delete : data)
  for (int i = 0; i < N; i++)
    CHECK(out[i] == (i < N / 2 ? i + 1 : 201));
  return finish();
}
