// Reference counts decide when data moves; `always` and `delete` override them.
#include "check.h"

int main(void) {
  int a[4] = {1, 2, 3, 4}, device = omp_get_default_device();
#pragma omp target enter data map(to : a)
  a[0] = 100;
#pragma omp target enter data map(to : a)
#pragma omp target map(a, ran_on_device)
  a[1] += a[0], MARK_DEVICE();
  CHECK(a[1] == 2);
#pragma omp target exit data map(from : a)
  CHECK(a[1] == 2 && omp_target_is_present(a, device));
#pragma omp target map(always, tofrom : a[2 : 2])
  a[2] += 10;
  CHECK(a[1] == 2 && a[2] == 13);
#pragma omp target exit data map(from : a)
  CHECK(a[0] == 1 && a[1] == 3 && !omp_target_is_present(a, device));

  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(alloc : a)
  }
#pragma omp target exit data map(release : a)
  CHECK(omp_target_is_present(&a[3], device));
#pragma omp target exit data map(delete : a)
  CHECK(!omp_target_is_present(a, device));
  return finish();
}
