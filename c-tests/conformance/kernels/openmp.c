// A program for `omprtl run`, whose one kernel the C API also launches.
#include <omp.h>

static void number(int n, int *out) {
#pragma omp target teams distribute parallel for map(from : out[0 : n])
    for (int i = 0; i < n; i++) out[i] = omp_is_initial_device() ? -1 : i + 10000 * omp_get_num_teams();
}

int main(void) {
    int out[100];
    number(100, out);
    return out[99] % 10000 != 99;
}
