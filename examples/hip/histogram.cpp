// Counts the bytes of an array on the GPU, and compares the result with the host's.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int bins = 256;

// Each block counts in its own memory, then adds its counts to the total.
__global__ void count_bytes(const unsigned char *bytes, size_t length, unsigned *counts) {
  __shared__ unsigned local[bins];
  local[threadIdx.x] = 0;
  __syncthreads();
  for (size_t i = blockIdx.x * bins + threadIdx.x; i < length; i += gridDim.x * bins)
    atomicAdd(&local[bytes[i]], 1);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

static void check(hipError_t status) {
  if (status == hipSuccess) return;
  fprintf(stderr, "HIP failed: %s\n", hipGetErrorString(status));
  exit(1);
}

int main() {
  std::vector<unsigned char> bytes(1 << 20);
  std::vector<unsigned> expected(bins), counts(bins);
  for (size_t i = 0; i < bytes.size(); i++) expected[bytes[i] = i * i >> 7]++;

  unsigned char *device_bytes;
  unsigned *device_counts;
  check(hipMalloc(&device_bytes, bytes.size()));
  check(hipMalloc(&device_counts, bins * sizeof(unsigned)));
  check(hipMemcpy(device_bytes, bytes.data(), bytes.size(), hipMemcpyHostToDevice));
  check(hipMemset(device_counts, 0, bins * sizeof(unsigned)));
  count_bytes<<<32, bins>>>(device_bytes, bytes.size(), device_counts);
  check(hipMemcpy(counts.data(), device_counts, bins * sizeof(unsigned), hipMemcpyDeviceToHost));
  check(hipFree(device_bytes));
  check(hipFree(device_counts));

  hipDeviceProp_t device;
  check(hipGetDeviceProperties(&device, 0));
  printf("The histogram from %s is %s.\n", device.name, counts == expected ? "right" : "wrong");
  return counts != expected;
}
