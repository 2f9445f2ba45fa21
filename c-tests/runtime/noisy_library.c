// The image's constructor prints more than the ring holds, while `dlopen` waits for it.
#include <omp.h>
#include <stdio.h>

#pragma omp begin declare target device_type(nohost)
__attribute__((constructor)) static void print_lines(void) {
  for (int line = 1; line <= 9000; line++)
    printf("%d %d %d %d %d %d %d %d %d %d %d line %d\n", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, line);
}
#pragma omp end declare target

int opened_count(void) {
  int result;
#pragma omp target map(from : result)
  result = omp_is_initial_device() ? -1 : 102;
  return result;
}

__attribute__((constructor)) static void opened(void) { opened_count(); }
