// A lambda's captured pointers and references are pointed at the device's copies.
#include "check.h"

template <typename Body> void for_each_index(int count, Body body) {
#pragma omp target teams distribute parallel for map(ran_on_device)
  for (int i = 0; i < count; i++) {
    body(i);
    MARK_DEVICE();
  }
}

// The region has no map clause of its own.
void clear_through_private_lambda(int *out) {
  auto clear = [out] { out[0] = 0; };
#pragma omp target firstprivate(clear)
  clear();
}

int main() {
  constexpr int N = 200;
  int storage[N], offset = 7, *out = storage;
#pragma omp target data map(from : out[ : N]) map(to : offset)
  for_each_index(N, [out, &offset, scale = 3](int i) { out[i] = scale * i + offset; });
  for (int i = 0; i < N; i++)
    CHECK(storage[i] == 3 * i + 7);
#pragma omp target data map(out[ : N])
  clear_through_private_lambda(out + 2);
  CHECK(storage[1] == 10 && storage[2] == 0);
  return finish();
}
