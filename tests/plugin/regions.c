// One region for each execution mode and each way of choosing the geometry.
#include <omp.h>

// The optimiser cannot see through a call by pointer, so the caller stays in generic mode.
#pragma omp declare target
static void nothing(void) {}
void (*volatile opaque)(void) = nothing;
#pragma omp end declare target

int main(void) {
  double a[1024] = {0}, sum = 0;
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 1024; i++)
    a[i] = i;
#pragma omp target teams distribute parallel for num_teams(3) thread_limit(4096) reduction(+ : sum)
  for (int i = 0; i < 1024; i++)
    sum += a[i];
#pragma omp target teams num_teams(2) thread_limit(64)
  {
    opaque();
#pragma omp parallel
    a[omp_get_team_num()] = 7;
  }
  return on_host || sum != 523776 || a[1] != 7;
}
