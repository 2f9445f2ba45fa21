#include "parts.h"

void add_thread_count(int *total) { *total += omp_get_num_threads(); }
