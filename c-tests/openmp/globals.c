// Device globals: initial values, relocated pointers, and updates both ways.
#include "check.h"

#pragma omp declare target
int counter = 40;
int zeroed[100];
const short primes[] = {2, 3, 5, 7, 11};
int *cursor = &zeroed[7];
#pragma omp end declare target

int main(void) {
  counter = -1;
  int index = 4;
#pragma omp target map(ran_on_device)
  {
    *cursor += primes[index] + counter++;
    MARK_DEVICE();
  }
  CHECK(counter == -1 && zeroed[7] == 0);
#pragma omp target update from(counter, zeroed)
  CHECK(counter == 41 && zeroed[7] == 51 && zeroed[99] == 0);

  zeroed[8] = 9;
#pragma omp target update to(zeroed[8 : 1])
#pragma omp target map(always, from : counter)
  counter += cursor[1];
  CHECK(counter == 50);
  return finish();
}
