// Each team reverses its tile through LDS.
#include "check.h"

enum { TEAMS = 5, TILE = 192 };

int main(void) {
  int data[TEAMS][TILE];
  for (int i = 0; i < TEAMS * TILE; i++)
    data[i / TILE][i % TILE] = i;
#pragma omp target teams distribute num_teams(TEAMS) map(data, ran_on_device)
  for (int team = 0; team < TEAMS; team++) {
    static int tile[TILE] __attribute__((loader_uninitialized));
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)
#pragma omp parallel
    {
#pragma omp for
      for (int i = 0; i < TILE; i++)
        tile[i] = data[team][i];
#pragma omp for
      for (int i = 0; i < TILE; i++)
        data[team][i] = tile[TILE - 1 - i];
    }
    MARK_DEVICE();
  }
  for (int i = 0; i < TEAMS * TILE; i++)
    CHECK(data[i / TILE][TILE - 1 - i % TILE] == i);
  return finish();
}
