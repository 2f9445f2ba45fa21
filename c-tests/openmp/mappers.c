// Nested mappers copy an array of structs deeply.
#include "check.h"

struct vector {
  int length;
  double *values;
};
#pragma omp declare mapper(struct vector v) map(v, v.values[ : v.length])

struct particle {
  int id;
  struct vector path;
};
#pragma omp declare mapper(struct particle p) map(p.id, p.path)

int main(void) {
  double paths[2][5] = {{1, 2, 3}, {4, 5, 6, 7, 8}};
  struct particle particles[2] = {{10, {3, paths[0]}}, {20, {5, paths[1]}}};
#pragma omp target map(particles[ : 2], ran_on_device)
  {
    for (int p = 0; p < 2; p++)
      for (int i = 0; i < particles[p].path.length; i++)
        particles[p].path.values[i] += particles[p].id;
    MARK_DEVICE();
  }
  CHECK(paths[0][2] == 13 && paths[0][3] == 0 && paths[1][4] == 28);
  CHECK(particles[1].path.values == paths[1]);
  CHECK(!omp_target_is_present(paths[1], omp_get_default_device()));
  return finish();
}
