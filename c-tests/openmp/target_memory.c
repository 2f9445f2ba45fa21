// The `omp_target_*` routines: allocate, copy, copy a rectangle, associate.
#include "check.h"

int main(void) {
  int device = omp_get_default_device(), host = omp_get_initial_device();
  int grid[4][5], corner[2][2];
  for (int i = 0; i < 20; i++)
    grid[i / 5][i % 5] = i;
  CHECK(omp_target_alloc(0, device) == NULL);
  int *buffer = omp_target_alloc(sizeof grid, device);
  CHECK(omp_target_memcpy(buffer, grid, sizeof grid, 0, 0, device, host) == 0);
  CHECK(omp_target_memcpy(buffer, buffer, sizeof(int), 13 * sizeof(int), sizeof(int), device, device) == 0);

  CHECK(omp_target_associate_ptr(grid, buffer, sizeof grid, 0, device) == 0);
  CHECK(omp_target_is_present(grid[3], device));
#pragma omp target map(grid, ran_on_device)
  grid[1][2] += 100, MARK_DEVICE();
  CHECK(grid[1][2] == 7);
  CHECK(omp_target_disassociate_ptr(grid, device) == 0);
  CHECK(!omp_target_is_present(grid, device));

  size_t volume[] = {2, 2}, origin[] = {0, 0}, offset[] = {1, 2}, shape[] = {4, 5};
  CHECK(omp_target_memcpy_rect(corner, buffer, sizeof(int), 2, volume, origin, offset, volume, shape, host, device) == 0);
  CHECK(corner[0][0] == 107 && corner[0][1] == 8 && corner[1][0] == 12 && corner[1][1] == 1);
  omp_target_free(buffer, device);
  return finish();
}
