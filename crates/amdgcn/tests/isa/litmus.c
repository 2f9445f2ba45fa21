// Litmus tests. Each runs ROUNDS times on fresh cells, and leaves what each of four roles read.
// SCOPE is that of the atomics, FENCE its name, and ROLE tells the lanes, waves or groups apart.

#define ROUNDS 1024
#define SC __ATOMIC_SEQ_CST
#define load(cell, order) __scoped_atomic_load_n(cell, order, SCOPE)
#define store(cell, value, order) __scoped_atomic_store_n(cell, value, order, SCOPE)
#define add(cell, value, order) __scoped_atomic_fetch_add(cell, value, order, SCOPE)

// Keeps the roles close in time, so that their accesses overlap.
static void meet(int *arrived, int roles, int round) {
  if (SCOPE == __MEMORY_SCOPE_WVFRNT || round % 16 != 0) return;
  add(arrived, 1, __ATOMIC_RELEASE);
  while (load(arrived, __ATOMIC_RELAXED) < roles * (round / 16 + 1)) {}
}

#define LITMUS(name, roles) \
  static long name##_round(int role, int *x, int *y); \
  KERNEL name(int *cells, long *seen, int *arrived) { \
    int role = ROLE; \
    if (!IS_ACTIVE || role >= roles) return; \
    _Pragma("nounroll") for (int round = 0; round < ROUNDS; round++) { \
      meet(arrived, roles, round); \
      seen[ROUNDS * role + round] = name##_round(role, cells + 32 * round, cells + 32 * round + 16); \
    } \
  } \
  static long name##_round(int role, int *x, int *y)

LITMUS(store_buffering, 2) {
  store(role ? y : x, 1, SC);
  return load(role ? x : y, SC);
}

LITMUS(store_buffering_with_fences, 2) {
  store(role ? y : x, 1, __ATOMIC_RELAXED);
  __builtin_amdgcn_fence(SC, FENCE);
  return load(role ? x : y, __ATOMIC_RELAXED);
}

// The write may be held back, and the read is a compare-and-swap that fails.
LITMUS(store_buffering_with_updates, 2) {
  int found = -1;
  if (role) add(y, 1, SC);
  else store(x, 1, SC);
  __scoped_atomic_compare_exchange_n(role ? x : y, &found, 2, 0, SC, SC, SCOPE);
  return found;
}

// Gives 0 if the flag is down, 1 if the data is missing, and else 2.
static long receive(int *data, int *flag) {
  return load(flag, __ATOMIC_ACQUIRE) & 1 ? 1 + *data : 0;
}

LITMUS(message_passing, 2) {
  if (role) return receive(x, y);
  *x = 1;
  store(y, 1, __ATOMIC_RELEASE);
  return 0;
}

LITMUS(message_passing_by_additions, 2) {
  if (role) return receive(x, y);
  add(x, 1, __ATOMIC_RELAXED);
  add(y, 1, __ATOMIC_RELEASE);
  return 0;
}

LITMUS(load_buffering, 2) {
  int value = load(role ? x : y, __ATOMIC_ACQUIRE);
  store(role ? y : x, 1, __ATOMIC_RELEASE);
  return value;
}

// The third role's relaxed update carries the first's release on.
LITMUS(release_sequence, 3) {
  if (role == 1) return receive(x, y);
  if (role == 2) return add(y, 2, __ATOMIC_RELAXED), 0;
  *x = 1;
  store(y, 1, __ATOMIC_RELEASE);
  return 0;
}

// The last two roles give 1 if they see their first cell written and the second not.
LITMUS(independent_reads, 4) {
  if (role < 2) return store(role ? y : x, 1, SC), 0;
  int first = load(role == 2 ? x : y, SC);
  return first > load(role == 2 ? y : x, SC);
}

// One instruction's release additions, from the last counter to the first, which are combined.
// Whoever acquires the first must find the last no further behind.
KERNEL release_additions(int *counters, long *stale) {
  enum { COUNTERS = 256, PASSES = 400 };
  if (THREAD != 0) return;
  if (GROUP == 1) {
#pragma nounroll
    for (int k = COUNTERS * PASSES - 1; k >= 0; k--) {
      add(&counters[k % COUNTERS], 1, __ATOMIC_RELEASE);
      if (k % (4 * COUNTERS) == 0) stale[1] = k;
    }
    return;
  }
  for (int first = 0; first < PASSES;) {
    first = load(counters, __ATOMIC_ACQUIRE);
    *stale += load(&counters[COUNTERS - 1], __ATOMIC_ACQUIRE) < first;
  }
}
