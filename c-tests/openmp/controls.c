// What omp_set_* changes is inherited by parallel regions, and ends with the region that changed it.
#include "check.h"

int main(void) {
  int wrong = 0, threads = 0;
#pragma omp target map(wrong, threads, ran_on_device)
  {
    omp_set_num_threads(5);
    omp_set_schedule(omp_sched_static, 3);
#pragma omp parallel reduction(+ : wrong)
    {
      omp_sched_t kind;
      int chunk;
      omp_get_schedule(&kind, &chunk);
      wrong += kind != omp_sched_static || chunk != 3;
#pragma omp for schedule(runtime)
      for (int i = 0; i < 100; i++)
        wrong += omp_get_thread_num() != i / 3 % 5;
      omp_set_num_threads(2 + omp_get_thread_num());
      wrong += omp_get_max_threads() != 2 + omp_get_thread_num();
    }
#pragma omp task
    omp_set_num_threads(3);
#pragma omp task if (0)
    omp_set_num_threads(4);
#pragma omp taskloop num_tasks(2)
    for (int i = 0; i < 2; i++)
      omp_set_num_threads(6 + i);
#pragma omp taskwait
    threads = omp_get_max_threads();
    omp_set_max_active_levels(0);
#pragma omp parallel
    wrong += omp_get_num_threads() != 1;
    MARK_DEVICE();
  }
  CHECK(wrong == 0 && threads == 5);
  return finish();
}
