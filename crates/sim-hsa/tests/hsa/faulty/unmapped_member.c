/* The structure is mapped, but not the array that it points at. */
#include <stdlib.h>

struct vector {
  int length;
  int *data;
};

static int last(const struct vector *v) { return v->data[v->length - 1]; }

int main(void) {
  struct vector v = {10, calloc(10, sizeof(int))};
  int result;
#pragma omp target map(to : v) map(from : result)
  result = last(&v);
  return result;
}
