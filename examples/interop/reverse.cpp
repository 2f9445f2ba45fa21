// Stands for a HIP library: it takes device addresses and a stream, and does not wait.
#include <hip/hip_runtime.h>

__global__ void reverse_kernel(const long *from, long *to, int length) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < length) to[length - 1 - i] = from[i];
}

bool reverse(const long *from, long *to, int length, void *stream) {
  constexpr int block = 256;
  reverse_kernel<<<(length + block - 1) / block, block, 0, static_cast<hipStream_t>(stream)>>>(from, to, length);
  return hipGetLastError() == hipSuccess;
}
