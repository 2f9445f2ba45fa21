// The device library's `__kmpc_get_hardware_num_blocks` counts the teams.
#include "check.h"

#ifdef __AMDGCN__
unsigned __kmpc_get_hardware_num_blocks(void);
#else
static unsigned __kmpc_get_hardware_num_blocks(void) { return 0; }
#endif

int main(void) {
  for (int teams = 1; teams < 100; teams += 36) {
    int blocks = 0;
#pragma omp target teams num_teams(teams) thread_limit(96) map(blocks, ran_on_device)
#pragma omp parallel
    blocks = __kmpc_get_hardware_num_blocks(), MARK_DEVICE();
    CHECK(blocks == teams);
  }
  return finish();
}
