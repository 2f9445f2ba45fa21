// Ordered loops keep their order, under each schedule and among the lanes of one wave.
#include "check.h"

enum { COUNT = 150, THREADS = 70 };

#define PRAGMA(text) _Pragma(#text)
#define CHECK_ORDER(thread_is_right, ...)                                                          \
  do {                                                                                             \
    int next = 0, wrong = 0;                                                                       \
    PRAGMA(omp target parallel for num_threads(THREADS) ordered schedule(__VA_ARGS__) map(next, wrong)) \
    for (unsigned i = 0; i < COUNT; i++) {                                                         \
      PRAGMA(omp ordered)                                                                          \
      wrong += next++ != i || !(thread_is_right);                                                  \
    }                                                                                              \
    CHECK(next == COUNT && wrong == 0);                                                            \
  } while (0)

int main(void) {
  CHECK_ORDER(omp_get_thread_num() == i / 2 % THREADS, static, 2);
  CHECK_ORDER(1, static);
  CHECK_ORDER(1, dynamic);
  CHECK_ORDER(1, guided, 4);

  long sums[COUNT] = {0};
#pragma omp target parallel for num_threads(THREADS) ordered(1) map(sums, ran_on_device)
  for (int i = 1; i < COUNT; i++) {
#pragma omp ordered depend(sink : i - 1)
    sums[i] = sums[i - 1] + i, MARK_DEVICE();
#pragma omp ordered depend(source)
  }
  CHECK(sums[COUNT - 1] == COUNT * (COUNT - 1) / 2);
  return finish();
}
