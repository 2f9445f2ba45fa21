// One of each thing that a tool hears of, on two devices. Each is in a function of its own, which
// return addresses then name.
#include "../openmp/check.h"

#define CASE __attribute__((noinline, disable_tail_calls)) void

static int small[25], large[20000];

CASE region(void) {
#pragma omp target map(to : small) map(tofrom : large) map(from : ran_on_device)
  large[0] = small[0] + 1, MARK_DEVICE();
}

CASE teams(void) {
#pragma omp target teams num_teams(3) device(1)
  ;
#pragma omp target teams
  ;
}

CASE data(void) {
#pragma omp target enter data map(to : small) map(alloc : large)
#pragma omp target update to(large[10 : 50]) from(small[0 : 5])
#pragma omp target map(always, from : small)
  small[0] = 1;
#pragma omp target exit data map(from : small) map(delete : large)
#pragma omp target data map(small) device(1)
  ;
}

// These reach the GPU as one copy.
CASE members(void) {
  static struct { long first, second[2], third[3]; } record;
#pragma omp target map(record.first, record.second, record.third)
  record.first = 1;
}

CASE attached_pointer(void) {
  static struct { int *cells; } holder = {small};
#pragma omp target map(to : holder.cells[0 : 25])
  holder.cells[0]++;
}

CASE private_array(void) {
#pragma omp target firstprivate(large) map(from : small)
  small[0] = large[1];
}

CASE routines(void) {
  int host = omp_get_initial_device();
  void *first = omp_target_alloc(100, 0), *second = omp_target_alloc(100, 1);
  omp_target_memcpy(first, small, 100, 0, 0, 0, host);
  omp_target_memcpy(second, first, 60, 0, 0, 1, 0);
  omp_target_memcpy(small, second, 40, 0, 0, host, 1);
  omp_target_associate_ptr(small, first, 100, 0, 0);
  omp_target_disassociate_ptr(small, 0);
  omp_target_free(first, 0);
  omp_target_free(second, 1);
}

CASE deferred(void) {
#pragma omp target nowait
  ;
#pragma omp taskwait
}

int main(void) {
  region(), teams(), data(), members(), attached_pointer(), private_array(), routines(), deferred();
  return finish();
}
