// Task loops, task reductions, and final and untied tasks.
#include "check.h"

int main(void) {
  int sum = 0, grouped = 0, tasks = 0, last = 0, finals = 0, parts = 0;
#pragma omp target parallel num_threads(8) map(sum, grouped, tasks, last, finals, parts, ran_on_device)
#pragma omp single
  {
#pragma omp taskloop reduction(+ : sum) grainsize(7) lastprivate(last)
    for (int i = 100; i > 0; i -= 2)
      sum += i, last = i;

    int is_first = 1;
#pragma omp taskloop num_tasks(6) firstprivate(is_first)
    for (int i = 0; i < 40; i++) {
#pragma omp atomic
      tasks += is_first;
      is_first = 0;
    }

#pragma omp taskgroup task_reduction(+ : grouped)
    for (int i = 1; i <= 4; i++) {
#pragma omp task in_reduction(+ : grouped)
      grouped += i;
    }

#pragma omp task final(1)
#pragma omp task
    finals += omp_in_final();
#pragma omp taskwait
    finals += 10 * omp_in_final();

#pragma omp task untied
    {
      parts++;
#pragma omp taskyield
      parts++;
    }
    MARK_DEVICE();
  }
  CHECK(sum == 2550 && last == 2 && tasks == 6 && grouped == 10);
  CHECK(finals == 1 && parts == 2);
  return finish();
}
