// LLVM's allocators give pinned, shared and device memory that kernels use unmapped.
#include "check.h"

int main(void) {
  enum { N = 200 };
  int *pinned = omp_alloc(N * sizeof(int), llvm_omp_target_host_mem_alloc);
  int *shared = omp_alloc(N * sizeof(int), llvm_omp_target_shared_mem_alloc);
  int *private = omp_alloc(N * sizeof(int), llvm_omp_target_device_mem_alloc);
  for (int i = 0; i < N; i++)
    pinned[i] = i;
#pragma omp target teams distribute parallel for is_device_ptr(private) map(to : pinned[ : N])
  for (int i = 0; i < N; i++)
    private[i] = 2 * pinned[i];
#pragma omp target teams distribute parallel for is_device_ptr(private, shared) map(ran_on_device)
  for (int i = 0; i < N; i++) {
    shared[i] = private[N - 1 - i];
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++)
    CHECK(shared[i] == 2 * (N - 1 - i));
  omp_free(pinned, llvm_omp_target_host_mem_alloc);
  omp_free(shared, llvm_omp_target_shared_mem_alloc);
  omp_free(private, llvm_omp_target_device_mem_alloc);
  return finish();
}
