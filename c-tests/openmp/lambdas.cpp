// A lambda's captured pointers and references are pointed at the device's copies.
#include "check.h"

template <typename Body> void for_each_index(int count, Body body) {
#pragma omp target teams distribute parallel for map(ran_on_device)
  for (int i = 0; i < count; i++) {
    body(i);
    MARK_DEVICE();
  }
}

int main() {
  constexpr int N = 200;
  int storage[N], offset = 7, *out = storage;
#pragma omp target data map(from : out[ : N]) map(to : offset)
  for_each_index(N, [out, &offset, scale = 3](int i) { out[i] = scale * i + offset; });
  for (int i = 0; i < N; i++)
    CHECK(storage[i] == 3 * i + 7);
  return finish();
}
