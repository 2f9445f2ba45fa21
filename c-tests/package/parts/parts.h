#include <omp.h>
#include <stdio.h>

#pragma omp declare target
void add_thread_count(int *total);
#pragma omp end declare target

int squares_on_device(int count);
