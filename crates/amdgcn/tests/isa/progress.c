// Kernels that end only if waves and groups wait for each other as they do on a GPU.
// Each runs in groups of 256, and leaves its answer in out[0].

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
