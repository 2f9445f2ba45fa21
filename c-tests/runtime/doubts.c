// Non-contiguous updates that compilers describe in more than one way, or not at all.
#include "support.h"

static int line[32], plane[8][8], cube[4][4][4];

// Leaves ones on the device and zeros on the host.
#define PREPARE(array)                                                                             \
  memset(array, 1, sizeof array);                                                                  \
  _Pragma("omp target enter data map(to : line, plane, cube)") memset(array, 0, sizeof array)

// Just the elements i for which the condition holds have come back.
#define MOVED(array, condition)                                                                    \
  for (size_t i = 0; i < sizeof array / sizeof(int); i++)                                          \
    CHECK((((int *)array)[i] != 0) == (condition));                                                \
  mark_device()

static volatile int one = 1;

static void outer_step(void) {
  PREPARE(plane);
#pragma omp target update from(plane[1 : 2 : 2][3 : 2])
  MOVED(plane, (i / 8 == 1 || i / 8 == 3) && (i % 8 == 3 || i % 8 == 4));
}

static void outer_step_past_the_end(void) {
  PREPARE(plane);
#pragma omp target update from(plane[3 : 3 : 2][3 : 2])
}

static void variable_outer_step(void) {
  int step = 2 * one;
  PREPARE(plane);
#pragma omp target update from(plane[1 : 2 : step][3 : 2])
}

static void leading_subscript(void) {
  PREPARE(cube);
#pragma omp target update from(cube[1][1 : 2][1 : 2])
}

static void only_step(void) {
  PREPARE(line);
#pragma omp target update from(line[3 : 4 : 5])
  MOVED(line, i % 5 == 3 && i < 20);
}

static void one_stepped_element(void) {
  int n = one;
  PREPARE(plane);
#pragma omp target update from(plane[0 : 2][1 : n : 2])
  MOVED(plane, i == 1 || i == 9);
}

MAIN(SCENARIO(outer_step), SCENARIO(outer_step_past_the_end), SCENARIO(variable_outer_step),
     SCENARIO(leading_subscript), SCENARIO(only_step), SCENARIO(one_stepped_element))
