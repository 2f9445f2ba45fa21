// GCC's OpenMP. Its threads are whole waves, which share data through each other's stacks.
#include "../openmp/check.h"

enum { COUNT = 1000 };

#pragma omp declare target
static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
#pragma omp end declare target

int main(int argc, char **argv) {
  if (argc > 1 && argv[1][0] == 'd') {
    int result, depth = 100000;
#pragma omp target map(from : result)
    result = fibonacci(depth);
    return result;
  }
  if (argc > 1 && argv[1][0] == 'r') {
    int total = 0;
#pragma omp target teams distribute num_teams(4) map(tofrom : total)
    for (int i = 0; i < 4; i++) total += i;
    return 0;
  }
  if (argc > 1) {
    int *volatile null = NULL, *pointer = null;
#pragma omp target is_device_ptr(pointer)
    pointer[2] = 1;
    return 0;
  }

  static int squares[COUNT];
  long total = 0;
#pragma omp target teams distribute parallel for simd map(from : squares) reduction(+ : total) num_teams(4)
  for (int i = 0; i < COUNT; i++) total += squares[i] = i * i;
  CHECK(total == 332833500 && squares[COUNT - 1] == 998001);

  int from_threads = 0;
#pragma omp target map(tofrom : from_threads, ran_on_device)
  {
    MARK_DEVICE();
    int on_the_stack[4];
#pragma omp parallel num_threads(4)
    on_the_stack[omp_get_thread_num()] = fibonacci(omp_get_thread_num() + 4);
    for (int i = 0; i < 4; i++) from_threads += on_the_stack[i];
    printf("the device says %d\n", 42);
  }
  CHECK(from_threads == 3 + 5 + 8 + 13);
  return finish();
}
