/* Its argument names a race in global memory, or in LDS. */
#include <omp.h>
#include <string.h>

enum { N = 1024 };
static int a[N], b[N];

static void missing_reduction(void) {
  int sum = 0;
#pragma omp target teams distribute parallel for map(to : a) map(sum) IF_FIXED(reduction(+ : sum))
  for (int i = 0; i < N; i++) sum += a[i];
}

/* The answer comes out right, since no two lanes of a wave collide. */
static void missing_atomic(void) {
#pragma omp target parallel for num_threads(256) map(a)
  for (int i = 0; i < 256; i++) {
    GUARDED_IF_FIXED
    a[i % 64]++;
  }
}

static void missing_private(void) {
  volatile int t[2];
#pragma omp target parallel for map(to : a) map(from : b) IF_FIXED(private(t))
  for (int i = 0; i < N; i++) {
    t[0] = i;
    b[i] = t[0] + a[i];
  }
}

/* Neighbouring lanes of one wave. */
static void dependent_iterations(void) {
  int *to = FIXED ? b : a;
#pragma omp target parallel for num_threads(128) map(a, b)
  for (int i = 1; i < 32; i++) to[i] = a[i - 1] + 1;
}

static void across_teams(void) {
#pragma omp target teams distribute num_teams(2) map(a, b)
  for (int i = 0; i < 2; i++) {
    a[i] = i;
    b[i] = a[FIXED ? 2 : 1 - i];
  }
}

/* The flag is atomic, but only the twin acquires it. */
static void relaxed_hand_over(void) {
  int flag = 0;
#pragma omp target teams num_teams(2) map(a, b, flag)
  if (omp_get_team_num() == 1) {
    a[0] = 5;
    __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
  } else {
    int place;
    while (!(place = __atomic_load_n(&flag, FIXED ? __ATOMIC_ACQUIRE : __ATOMIC_RELAXED))) {}
    b[0] = a[place - 1];
  }
}

static void two_locks(void) {
  int locks[2] = {0};
#pragma omp target teams num_teams(2) map(a, locks)
  {
    int *lock = &locks[FIXED ? 0 : omp_get_team_num()];
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE)) {}
    a[0] += 3;
    __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
  }
}

static void cleared_too_late(void) {
#pragma omp target teams num_teams(1) thread_limit(128) map(a)
  {
    static int count __attribute__((loader_uninitialized));
#pragma omp allocate(count) allocator(omp_pteam_mem_alloc)
#pragma omp parallel num_threads(128)
    {
      if (omp_get_thread_num() == 0) count = 0;
      IF_FIXED(_Pragma("omp barrier"))
#pragma omp atomic
      count++;
#pragma omp barrier
      a[omp_get_thread_num()] = count;
    }
  }
}

/* Each kernel waits for a step of the other's, so that they overlap. */
static void missing_depend(void) {
  int steps[2] = {FIXED, FIXED};
#pragma omp target data map(a, b, steps)
  {
#pragma omp target nowait IF_FIXED(depend(out : a))
    {
      a[0] = 1;
      __atomic_store_n(&steps[0], 1, __ATOMIC_RELEASE);
      while (!__atomic_load_n(&steps[1], __ATOMIC_RELAXED)) {}
    }
#pragma omp target nowait IF_FIXED(depend(in : a))
    {
      int place;
      while (!(place = __atomic_load_n(&steps[0], __ATOMIC_RELAXED))) {}
      b[0] = a[place - 1];
      __atomic_store_n(&steps[1], 1, __ATOMIC_RELEASE);
    }
#pragma omp taskwait
  }
}

/* The host sends data for as long as the kernel runs. */
static void update_under_a_kernel(void) {
  _Atomic int has_ended = 0;
#pragma omp target data map(to : a) map(from : b)
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) {
#pragma omp target
    {
      b[0] = a[0];
      for (long end = __builtin_readcyclecounter() + 300000000; (long)__builtin_readcyclecounter() < end;) {}
    }
    has_ended = 1;
  } else {
    while (!has_ended) {
#pragma omp target update to(a[FIXED : 1])
    }
  }
}

/* Within one kernel, such a read could be one that the compiler has moved out of a condition. */
static void read_under_an_update(void) {
  int steps[2] = {FIXED, FIXED};
#pragma omp target data map(a, b, steps)
  {
#pragma omp target nowait IF_FIXED(depend(inout : a))
    {
      a[0] += 3;
      __atomic_store_n(&steps[0], 1, __ATOMIC_RELEASE);
      while (!__atomic_load_n(&steps[1], __ATOMIC_RELAXED)) {}
    }
#pragma omp target nowait IF_FIXED(depend(in : a))
    {
      int place;
      while (!(place = __atomic_load_n(&steps[0], __ATOMIC_RELAXED))) {}
      b[0] = a[place - 1];
      __atomic_store_n(&steps[1], 1, __ATOMIC_RELEASE);
    }
#pragma omp taskwait
  }
}

#define CASE(name) if (!strcmp(argv[1], #name)) return name(), 0;

int main(int argc, char **argv) {
  CASE(missing_reduction) CASE(missing_atomic) CASE(missing_private) CASE(dependent_iterations) CASE(across_teams)
  CASE(relaxed_hand_over) CASE(two_locks) CASE(cleared_too_late) CASE(missing_depend) CASE(update_under_a_kernel)
  CASE(read_under_an_update)
  return 2;
}
