// OpenMP fills an array, a HIP kernel reverses it, and OpenMP checks the result. The data never
// leaves the GPU, and only `depend` clauses keep the three in order.
#include <omp.h>

#include <cstdio>

bool reverse(const long *from, long *to, int length, void *stream);

int main() {
  constexpr int length = 1 << 16;
  long *squares = new long[length], *reversed = new long[length];
  int wrong = 0;
#pragma omp target enter data map(alloc : squares[0 : length], reversed[0 : length])

#pragma omp target teams distribute parallel for nowait depend(out : squares[0])
  for (long i = 0; i < length; i++) squares[i] = i * i;

  omp_interop_t interop = omp_interop_none;
#pragma omp interop init(prefer_type("hip"), targetsync : interop)
  if (omp_get_interop_int(interop, omp_ipr_fr_id, nullptr) != omp_ifr_hip) {
    fputs("The interop object is not for HIP.\n", stderr);
    return 1;
  }
  void *stream = omp_get_interop_ptr(interop, omp_ipr_targetsync, nullptr);

  // What is put on the stream from here on follows the region above.
#pragma omp interop use(interop) depend(in : squares[0])
#pragma omp target data use_device_ptr(squares, reversed)
  wrong += !reverse(squares, reversed, length, stream);

  // The region below follows what is on the stream, and this thread does not wait for it.
#pragma omp interop destroy(interop) nowait depend(out : reversed[0])
#pragma omp target teams distribute parallel for reduction(+ : wrong) nowait depend(in : reversed[0])
  for (long i = 0; i < length; i++) wrong += reversed[length - 1 - i] != i * i;

#pragma omp taskwait
#pragma omp target exit data map(delete : squares[0 : length], reversed[0 : length])
  printf("%d of %d elements are wrong.\n", wrong, length);
  delete[] squares;
  delete[] reversed;
  return wrong != 0;
}
