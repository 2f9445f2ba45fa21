// `use_device_ptr`, `use_device_addr`, `is_device_ptr` and `has_device_addr`.
#include "check.h"

int main(void) {
  int storage[10] = {0}, other[4] = {0}, *pointer = storage;
#pragma omp target data map(storage, other)
  {
#pragma omp target data use_device_ptr(pointer) use_device_addr(other)
    {
      CHECK(pointer != storage);
      int *address = other;
#pragma omp target is_device_ptr(pointer, address) map(ran_on_device)
      pointer[9] = 90, address[3] = 30, MARK_DEVICE();
#if __clang_major__ > 16 // Clang 16 copies such an array, as if it were the host's.
#pragma omp target has_device_addr(other)
      other[2] = other[3], other[3] = 0;
#pragma omp target is_device_ptr(address)
      address[3] = address[2];
#endif
    }
    CHECK(pointer == storage && storage[9] == 0 && other[3] == 0);
  }
  CHECK(storage[9] == 90 && other[3] == 30);
  return finish();
}
