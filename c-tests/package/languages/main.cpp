#include <cstdio>
#include <omp.h>

extern "C" void greet_from_c();

int main() {
#pragma omp target
  std::printf("C++ on the GPU: %d\n", !omp_is_initial_device());
  greet_from_c();
}
