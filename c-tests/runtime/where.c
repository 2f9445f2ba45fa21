// Says how many devices there are and where a region ran. Its data comes out right either way.
#include <omp.h>
#include <stdio.h>

#ifdef UNIFIED
#pragma omp requires unified_shared_memory
#endif
#ifdef RESIZED
#ifdef __AMDGCN__
float resized;
#else
double resized;
#endif
#pragma omp declare target(resized)
#endif

#ifdef RPC
// What the GPU libc of LLVM 17 to 19 defines.
void *__llvm_libc_rpc_client;
#pragma omp declare target(__llvm_libc_rpc_client)
#endif

#ifdef HOSTEXEC
// What AMD's compilers define.
int __needs_host_services;
#pragma omp declare target(__needs_host_services)
#endif

int main(void) {
  int on_device = 0, value = 1, devices = omp_get_num_devices();
#pragma omp target data map(value)
#pragma omp target map(from : on_device) map(value)
  on_device = !omp_is_initial_device(), value++;
  for (int device = 1; device < devices; device++) {
#pragma omp target map(on_device) device(device)
    on_device += !omp_is_initial_device();
  }
  printf("%d devices, ran on %d\n", devices, on_device);
  puts(value == 2 ? "PASS" : "FAIL");
  return value != 2;
}
