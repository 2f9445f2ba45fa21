#include "parts.h"

int main(void) {
  int total = 0;
#pragma omp target parallel num_threads(40) reduction(+ : total)
  {
    int mine = 0;
    add_thread_count(&mine);
    total += mine;
  }
  printf("%d %d\n", total, squares_on_device(10));
}
