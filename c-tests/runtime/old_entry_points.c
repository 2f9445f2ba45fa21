// Calls the launch functions that the compilers' tables list but clang no longer emits.
#include "../openmp/check.h"

#include <stdint.h>

#define LIST int32_t, void **, void **, int64_t *, int64_t *, void **, void **
#define DEPENDENCES int32_t, void *, int32_t, void *
int __tgt_target_mapper(void *, int64_t, void *, LIST);
int __tgt_target_nowait_mapper(void *, int64_t, void *, LIST, DEPENDENCES);
int __tgt_target_teams_mapper(void *, int64_t, void *, LIST, int32_t, int32_t);
int __tgt_target_teams_nowait_mapper(void *, int64_t, void *, LIST, int32_t, int32_t, DEPENDENCES);
int __tgt_target_kernel_nowait(void *, int64_t, int32_t, int32_t, void *, void *, DEPENDENCES);
int __tgt_print_device_info(int64_t);
extern void *__start_omp_offloading_entries[];

int main(void) {
  int teams = 0;
#pragma omp target teams map(teams) num_teams(1)
  if (omp_get_team_num() == 0 && !omp_is_initial_device())
    teams++;
  ran_on_device = teams;

  void *kernel = __start_omp_offloading_entries[0], *address = &teams;
  int64_t size = sizeof teams, type = 0x23;
#define ARGUMENTS 1, &address, &address, &size, &type, NULL, NULL
  struct {
    int32_t version, count;
    void *arrays[6];
    int64_t trip_count;
  } version_1 = {1, 1, {&address, &address, &size, &type}};
  CHECK(__tgt_target_mapper(NULL, -1, kernel, ARGUMENTS) == 0);
  CHECK(__tgt_target_nowait_mapper(NULL, 0, kernel, ARGUMENTS, 0, NULL, 0, NULL) == 0);
  CHECK(__tgt_target_teams_mapper(NULL, 0, kernel, ARGUMENTS, 1, 0) == 0);
  CHECK(__tgt_target_teams_nowait_mapper(NULL, 0, kernel, ARGUMENTS, 1, 0, 0, NULL, 0, NULL) == 0);
  CHECK(__tgt_target_kernel_nowait(NULL, 0, 1, 0, kernel, &version_1, 0, NULL, 0, NULL) == 0);
  CHECK(__tgt_target_mapper(NULL, omp_get_initial_device(), kernel, ARGUMENTS) != 0);
  CHECK(teams == 6 && __tgt_print_device_info(0));
  return finish();
}
