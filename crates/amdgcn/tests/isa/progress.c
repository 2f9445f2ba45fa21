// Kernels that end only if waves and groups wait for each other as they do on a GPU.
// Each leaves its answer in out[0].

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define LOAD(cell) __atomic_load_n(cell, __ATOMIC_ACQUIRE)
#define STORE(cell, value) __atomic_store_n(cell, value, __ATOMIC_RELEASE)
#define ADD(cell, value) __atomic_fetch_add(cell, value, __ATOMIC_RELAXED)

static void barrier(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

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

// A card would have all six groups resident, so each may wait for the others.
KERNEL groups_wait_for_the_last(long *out) {
  if (THREAD != 0) return;
  ADD(&out[1], 1);
  while (LOAD(&out[1]) != 6) __builtin_amdgcn_s_sleep(1);
  ADD(out, 1);
}

// Additions whose results are unused may be held back, but not past a store that publishes them.
KERNEL sums_land_before_a_flag(long *out) {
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

KERNEL first_group_waits_for_the_second(long *out) {
  if (GROUP == 1) STORE(&out[1], 1);
  while (GROUP == 0 && !LOAD(&out[1])) __builtin_amdgcn_s_sleep(1);
  ADD(out, 1);
}
