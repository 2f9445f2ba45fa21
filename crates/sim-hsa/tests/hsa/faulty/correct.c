/* Correct code that looks faulty in machine code. It fails only if it is reported. */
#include <omp.h>

enum { N = 512 };
static struct { int has; double value; } maybe[N];
static struct { int length, items[100]; } lists[N], copies[N];
static double out[N];

static void unused_values(void) {
#pragma omp target data map(alloc : maybe, lists, copies) map(from : out)
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) {
      if ((maybe[i].has = i % 3 == 0)) maybe[i].value = i;
      lists[i].length = lists[i].items[0] = 1;
    }
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) {
      __auto_type own = maybe[i];
      out[i] = own.has & (own.value > 3) ? own.value : 0;
      copies[i] = lists[i];
    }
  }
}

static void atomic_stores_and_flags(void) {
  int winner = 0, found = 0;
  double total = 0;
#pragma omp target teams distribute parallel for map(winner, found, total)
  for (int i = 0; i < N; i++) {
#pragma omp atomic write
    winner = i;
    if (i % 5 == 0) found = 1;
#pragma omp atomic
    total *= 1.5;
  }
}

static void atomic_beside_a_plain_half(void) {
  _Alignas(4) short halves[2] = {0};
#pragma omp target teams distribute parallel for map(halves)
  for (int i = 0; i < N; i++) {
    if (i == 300) halves[1] = 7;
#pragma omp atomic
    halves[0] += 1;
  }
}

/* Each cell sets both its corners, as CloverLeaf does. */
static void neighbours_store_one_value(double value) {
#pragma omp target teams distribute parallel for map(out)
  for (int i = 0; i < N - 1; i++)
    for (volatile int corner = 0; corner < 2; corner++) out[i + corner] = value;
}

#pragma omp declare target
int position, misses, first[N], second[N], third[N];
#pragma omp end declare target

/* Every wave runs the serial loop, though only one thread stores its index. */
static void serial_loop_with_a_global_index(void) {
#pragma omp target
  {
#pragma omp parallel for
    for (int i = 0; i < N; i++) first[i] = second[i] = third[i] = 1;
    for (position = 0; position < N; position++)
      if (!first[position] || !second[position] || !third[position]) misses++;
  }
}

/* The compiler has every thread load what one of them updates. */
static void one_thread_updates(int count) {
  int sum = 0, calls = 0;
#pragma omp target map(sum, calls, out)
  {
    calls = 3 * calls | 1;
#pragma omp parallel for
    for (int i = 0; i < count; i++)
      if (out[i] = i, i == 70) sum += i;
  }
}

static void hand_over_in_lds(void) {
#pragma omp target teams num_teams(1) thread_limit(256) map(out)
  {
    static int flag __attribute__((loader_uninitialized)), data __attribute__((loader_uninitialized));
#pragma omp allocate(flag, data) allocator(omp_pteam_mem_alloc)
#pragma omp parallel num_threads(256)
    {
      int me = omp_get_thread_num();
      if (me == 0) flag = 0;
#pragma omp barrier
      if (me == 0) {
        data = out[1];
        __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
      }
      if (me == 128) {
        while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE)) {}
        out[0] = data;
      }
    }
  }
}

int main(int argc, char **argv) {
  unused_values();
  neighbours_store_one_value(out[0]);
  atomic_beside_a_plain_half();
  serial_loop_with_a_global_index();
  atomic_stores_and_flags();
  one_thread_updates(N * argc);
  hand_over_in_lds();
#pragma omp target parallel for schedule(dynamic, 4) map(from : out)
  for (int i = 0; i < N; i++) out[i] = i;
}
