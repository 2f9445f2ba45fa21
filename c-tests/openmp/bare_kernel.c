// An `ompx_bare` kernel gets exactly the grid that it asks for.
#include "check.h"
#include <ompx.h>

int main(void) {
  enum { BLOCKS = 6, THREADS = 96 };
  int out[BLOCKS * THREADS] = {0};
#pragma omp target teams ompx_bare num_teams(BLOCKS) thread_limit(THREADS) map(out, ran_on_device)
  {
    int index = ompx_block_id_x() * ompx_block_dim_x() + ompx_thread_id_x();
    out[index] += 1000 * ompx_grid_dim_x() + index;
    MARK_DEVICE();
  }
  for (int i = 0; i < BLOCKS * THREADS; i++)
    CHECK(out[i] == 1000 * BLOCKS + i);
  return finish();
}
