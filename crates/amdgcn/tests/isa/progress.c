// Kernels that end only if waves and groups wait for each other as they do on a GPU.
// Each leaves its answer in out[0], and finds the number of groups in out[7].

#define GROUPS out[7]

// As in OpenMP's generic mode: the last wave hands out work at barriers of its own, then exits
// without one.
KERNEL exit_releases_barrier(long *out) {
  SHARED volatile int work;
  if (__builtin_amdgcn_readfirstlane(THREAD) >= 192) {
    for (int round = 1; round <= 3; round++) {
      work = round;
      barrier();
      barrier();
    }
    work = 0;
    return;
  }
  for (barrier(); __builtin_amdgcn_readfirstlane(work); barrier()) {
    ADD(out, work);
    barrier();
  }
}

// Waves take turns from the last to the first, spinning without sleeping.
KERNEL waves_spin_on_lds(long *out) {
  SHARED int turn;
  if (THREAD == 0) turn = 3;
  barrier();
  if (THREAD % 64 != 0) return;
  int wave = __builtin_amdgcn_readfirstlane(THREAD / 64);
  while (LOAD(&turn) != wave) {}
  out[1 + GROUP] = 10 * out[1 + GROUP] + wave + 1;
  if (wave == 0) ADD(out, out[1 + GROUP]);
  STORE(&turn, wave - 1);
}

// A lock that any wave of any group may hold, even while it sleeps.
KERNEL critical_section(long *out) {
  if (THREAD % 64 != 0) return;
  for (int round = 0; round < 20; round++) {
    while (__atomic_exchange_n(&out[1], 1, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(32);
    long seen = *(volatile long *)out;
    __builtin_amdgcn_s_sleep(1);
    *(volatile long *)out = seen + 1;
    STORE(&out[1], 0);
  }
}

// Each group waits for the one before, as in a reduction across teams.
KERNEL groups_start_in_order(long *out) {
  if (THREAD != 0) return;
  while (LOAD(out) != GROUP) {}
  STORE(out, GROUP + 1);
}

// A card would have all the groups resident, so each may wait for the others.
KERNEL groups_wait_for_the_last(long *out) {
  if (THREAD != 0) return;
  ADD(&out[1], 1);
  while (LOAD(&out[1]) != GROUPS) __builtin_amdgcn_s_sleep(1);
  ADD(out, 1);
}

// Additions whose results are unused may be held back, but not past a store that publishes them.
KERNEL additions_land_before_a_flag(long *out) {
  ADD(&out[1], 1);
  __builtin_amdgcn_s_barrier();
  if (THREAD != 0) return;
  STORE((char *)&out[2] + GROUP, 1);
  if (GROUP != 0) return;
  while (LOAD(&out[2]) != 0x010101010101) __builtin_amdgcn_s_sleep(1);
  out[0] = LOAD(&out[1]);
}

#ifdef __GFX9__
// A wave with work-items in only some lanes, which then enables and reads the others.
KERNEL absent_lanes_are_enabled(long *out) {
  int value = THREAD + 1, lane = 0;
  __asm__ volatile("s_or_saveexec_b64 s[20:21], -1\n"
                   "v_mbcnt_lo_u32_b32 %1, -1, 0\n"
                   "v_mbcnt_hi_u32_b32 %1, -1, %1\n"
                   "s_mov_b64 exec, s[20:21]\n"
                   "v_add_u32 %1, %0, %1\n"
                   : "+v"(value), "=&v"(lane) : : "s20", "s21");
  ADD(out, lane + __builtin_amdgcn_readlane(lane, 63));
}
#endif

// The batch of a thread that takes the first group may hold the second.
KERNEL first_group_waits_for_the_second(long *out) {
  if (GROUP == 1) STORE(&out[1], 1);
  while (GROUP == 0 && !LOAD(&out[1])) __builtin_amdgcn_s_sleep(1);
  if (THREAD == 0) ADD(out, 1);
}

// No state ever repeats.
KERNEL wait_is_counted(long *out, long *polls) {
  if (THREAD != 0) return;
  long count = 0;
  for (ADD(&out[1], 1); LOAD(&out[1]) != GROUPS;) count++;
  polls[GROUP] = count;
  ADD(out, 1);
}

KERNEL wait_is_counted_in_memory(long *out) {
  if (THREAD != 0) return;
  for (ADD(&out[1], 1); LOAD(&out[1]) != GROUPS;) ADD(&out[2], 1);
  ADD(out, 1);
}

// As with `omp flush`.
KERNEL wait_uses_plain_loads(long *out) {
  if (THREAD != 0) return;
  for (ADD(&out[1], 1); out[1] != GROUPS;) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
  ADD(out, 1);
}

// The wave holds the lock at each point where it has cause to give way.
KERNEL wait_holds_a_lock(long *out) {
  if (THREAD != 0) return;
  for (int arrived = 0, done = 0; !done; arrived = 1) {
    while (__atomic_exchange_n(&out[2], 1, __ATOMIC_ACQUIRE)) {}
    ADD(&out[1], !arrived);
    done = LOAD(&out[1]) == GROUPS;
    __builtin_amdgcn_s_sleep(1);
    STORE(&out[2], 0);
  }
  ADD(out, 1);
}

// Every access of the wait changes memory.
KERNEL waits_on_a_semaphore(long *out) {
  if (THREAD != 0) return;
  if (GROUP == GROUPS - 1) ADD(&out[1], 1000);
  else
    while (ADD(&out[1], -1) <= 0) ADD(&out[1], 1);
  ADD(out, 1);
}

// These two leave in out[0] the most groups that were resident at once.
static void count_resident(long *out, int change) {
  if (THREAD == 0) __atomic_fetch_max(out, ADD(&out[1], change) + change, __ATOMIC_RELAXED);
}

KERNEL searches_until_found(long *out) {
  volatile int tried[1000];
  count_resident(out, 1);
  for (unsigned step = 0, x = THREAD; step < 40 && !LOAD(&out[2]); step++) tried[(x = x * 69069 + 1) % 1000] = step;
  count_resident(out, -1);
}

KERNEL takes_a_lock_often(long *out) {
  count_resident(out, 1);
  for (int round = 0; THREAD == 0 && round < 40; round++) {
    while (__atomic_exchange_n(&out[2], 1, __ATOMIC_ACQUIRE)) {}
    for (int step = 0; step < 4; step++) STORE(&out[3], LOAD(&out[3]) + 1);
    STORE(&out[2], 0);
  }
  count_resident(out, -1);
}

KERNEL polls_with_pauses(long *out) {
  while (!LOAD(&out[1]))
    for (int pause = 0; pause < 2000; pause++) __asm__ volatile("");
}

KERNEL works_and_checks_a_flag(long *out) {
  for (int step = 0; step < 20000 && !LOAD(&out[1]); step++) ((volatile long *)out)[2 + GROUP] = step;
}

KERNEL counts_with_fences(long *out) {
  for (int step = 0; step < 20000; step++) __atomic_fetch_add(&out[1], 1, __ATOMIC_SEQ_CST);
}

// One thread polls, and the whole group goes round two barriers with it.
KERNEL whole_group_waits(long *out) {
  SHARED volatile int go;
  if (THREAD == 0) ADD(&out[1], 1);
  for (int done = 0; !done;) {
    if (THREAD == 0) go = __atomic_load_n(&out[1], __ATOMIC_RELAXED) == GROUPS;
    barrier();
    done = __builtin_amdgcn_readfirstlane(go);
    barrier();
  }
  if (THREAD == 0) ADD(out, 1);
}

KERNEL barriers_across_groups(long *out) {
  for (int step = 1; step <= 5; step++) {
    barrier();
    if (THREAD == 0)
      for (ADD(&out[1], 1); LOAD(&out[1]) < step * GROUPS;) {}
    barrier();
  }
  if (THREAD == 0) ADD(out, 1);
}

// Nothing changes but the time, while the other waves wait.
KERNEL waits_for_the_clock(long *out) {
  if (THREAD < 64) {
    unsigned long end = __builtin_readsteadycounter() + 30000000;
    while (__builtin_readsteadycounter() < end) {}
  }
  barrier();
  if (THREAD == 0) ADD(out, 1);
}

// The group that adds never fences, never writes anything else, and ends only when told.
KERNEL additions_land_in_time(long *out, long *counter, long *stop) {
  if (THREAD != 0) return;
  if (GROUP == 0) {
    while (LOAD(counter) < 1000) {}
    STORE(stop, 1);
    return;
  }
  for (; !*stop; ADD(counter, 1)) __asm__ volatile("" ::: "memory");
  *out = 1;
}

KERNEL raise_then_wait(long *out, long *shared) {
  if (THREAD == 0)
    for (ADD(shared, 1); LOAD(shared) < out[1];) {}
  barrier();
}

KERNEL spins_beside_a_barrier(long *out) {
  SHARED int flag;
  if (THREAD == 0) flag = 0;
  barrier();
  while (THREAD == 64 && !LOAD(&flag)) {}
  barrier();
  STORE(&flag, 1);
}

// The lane that gets the lock waits, in lockstep, for the others to get it too.
KERNEL lanes_share_a_lock(long *out) {
  SHARED int lock;
  lock = 0;
  while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE)) {}
  barrier();
  STORE(&lock, 0);
}

// Lacks an atomic. The lanes of one wave never collide.
KERNEL increments_race(int *counters) { counters[THREAD % 32]++; }
