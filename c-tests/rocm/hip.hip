// What HIP programs commonly use. Starting HIP takes seconds, so it is all in one process.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(condition)                                                   \
  do {                                                                     \
    if (!(condition)) {                                                    \
      fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                             \
    }                                                                      \
  } while (0)
#define OK(call) CHECK((call) == hipSuccess)

constexpr int count = 4096, block = 256;

__global__ void add(int *values, int addend) { values[blockIdx.x * blockDim.x + threadIdx.x] += addend; }

__global__ void sum(const int *values, int *total) {
  __shared__ int partial[block];
  partial[threadIdx.x] = values[blockIdx.x * blockDim.x + threadIdx.x];
  for (unsigned half = block / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

__global__ void allocate_and_print(int *totals) {
  int length = threadIdx.x + 1, total = 0;
  volatile int *numbers = static_cast<int *>(malloc(length * sizeof(int)));
  for (int i = 0; i < length; i++) numbers[i] = i;
  for (int i = 0; i < length; i++) total += numbers[i];
  free(const_cast<int *>(numbers));
  totals[threadIdx.x] = total;
  printf("thread %u allocated and summed %d\n", unsigned(threadIdx.x), total);
}

static void streams_wait_for_events() {
  std::vector<int> host(count, 1);
  int *device;
  hipStream_t first, second;
  hipEvent_t start, added;
  OK(hipMalloc(&device, count * sizeof(int)));
  OK(hipStreamCreate(&first));
  OK(hipStreamCreate(&second));
  OK(hipEventCreate(&start));
  OK(hipEventCreate(&added));
  OK(hipMemcpyAsync(device, host.data(), count * sizeof(int), hipMemcpyHostToDevice, first));
  OK(hipEventRecord(start, first));
  add<<<count / block, block, 0, first>>>(device, 2);
  OK(hipEventRecord(added, first));
  OK(hipStreamWaitEvent(second, added, 0));
  add<<<count / block, block, 0, second>>>(device, 4);
  OK(hipMemcpyAsync(host.data(), device, count * sizeof(int), hipMemcpyDeviceToHost, second));
  OK(hipStreamSynchronize(second));
  CHECK(host == std::vector<int>(count, 7));
  float milliseconds;
  OK(hipEventElapsedTime(&milliseconds, start, added));
  CHECK(milliseconds > 0);
  OK(hipMemset(device, 0, count * sizeof(int)));
  OK(hipMemcpy(host.data(), device, count * sizeof(int), hipMemcpyDeviceToHost));
  CHECK(host == std::vector<int>(count, 0));
  OK(hipFree(device));
}

static void managed_and_registered_memory_are_shared() {
  std::vector<int> host(count, 3);
  int *registered, *total;
  OK(hipHostRegister(host.data(), count * sizeof(int), hipHostRegisterMapped));
  OK(hipHostGetDevicePointer(reinterpret_cast<void **>(&registered), host.data(), 0));
  OK(hipMallocManaged(&total, sizeof(int)));
  *total = 5;
  sum<<<count / block, block>>>(registered, total);
  OK(hipDeviceSynchronize());
  CHECK(*total == 5 + 3 * count);
  OK(hipHostUnregister(host.data()));
  OK(hipFree(total));
}

static void kernels_allocate_and_print() {
  int *totals;
  OK(hipHostMalloc(&totals, 4 * sizeof(int)));
  allocate_and_print<<<1, 4>>>(totals);
  OK(hipDeviceSynchronize());
  CHECK(totals[1] == 1 && totals[2] == 3 && totals[3] == 6);
}

int main(int argc, char **argv) {
  if (argc > 1 && argv[1][0] == 'm') {
    int *device;
    OK(hipMalloc(&device, sizeof(int)));
    OK(hipMemset(device, 0, sizeof(int)));
    return hipDeviceSynchronize() != hipSuccess;
  }
  if (argc > 1) {
    add<<<1, 1>>>(nullptr, 1);
    return hipDeviceSynchronize() == hipSuccess ? 0 : 1;
  }
  streams_wait_for_events();
  managed_and_registered_memory_are_shared();
  kernels_allocate_and_print();
}
