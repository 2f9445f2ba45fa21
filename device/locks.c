// Simple and nestable locks. A lock is one word: 0, or its owner above the number of times set.

typedef volatile uint64_t lock_t;
enum { OWNER_SHIFT = 16, COUNT_BITS = 0xffff };
// On a GPU, some tens of seconds.
enum { PATIENCE = 1 << 24 };
enum { MOST_TESTS_IN_VAIN = 1 << 16 };

INLINE static uint64_t owner_of(uint64_t word) { return word >> OWNER_SHIFT; }

INLINE static bool is_held_in_this_wave(uint64_t word) {
  return owner_of(word) / WAVE_SIZE == unique_thread_id() / WAVE_SIZE;
}

// Returns what the lock held: 0 if it is now this thread's.
INLINE static uint64_t try_lock(lock_t *lock) {
  uint64_t seen = 0;
  COMPARE_EXCHANGE(lock, &seen, unique_thread_id() << OWNER_SHIFT | 1);
  return seen;
}

// How often a wave has tested a lock that it holds itself, since it last took one.
TEAM_VARIABLE uint32_t tests_in_vain[MAX_WAVES];

INLINE static void after_locking(void) {
  tests_in_vain[wave_id()] = 0;
  FENCE(ACQUIRE, "agent");
  __asm__ volatile("" ::: "memory");
}

// A wave's lanes leave together, so one that kept its lock while another waited could deadlock with
// a second wave. They take their locks all at once or not at all.
static void wait_for_lock(lock_t *lock) {
  uint64_t previous = 0;
  for (uint32_t tries = 0, tries_in_vain = 0;; tries++) {
    uint64_t seen = try_lock(lock);
    if (!lanes_where(seen))
      return after_locking();
    if (!seen)
      STORE(lock, 0, DEVICE_SCOPE);
    if (owner_of(seen) == unique_thread_id())
      STOP("omp_set_lock: this thread already holds the lock; use a nestable lock");
    if (is_held_in_this_wave(seen))
      STOP("omp_set_lock or omp_set_nest_lock: two threads of one wave want the same lock. They run in lockstep, "
           "so neither can wait for the other; use `critical` or `atomic`");
    tries_in_vain = seen && seen == previous ? tries_in_vain + 1 : 0;
    previous = seen;
    if (tries_in_vain == PATIENCE)
      STOP("omp_set_lock or omp_set_nest_lock: the lock is never released. Its owner may have ended, or may run in "
           "lockstep with a thread that waits for another lock");
    // Waves that keep meeting must not keep retrying in step.
    for (uint32_t pauses = (tries + 1) * (team_id() * MAX_WAVES + wave_id() + 1) * 0x9e3779b9 >> 30; pauses; pauses--)
      __builtin_amdgcn_s_sleep(2);
    __builtin_amdgcn_s_sleep(1);
  }
}

void omp_init_lock(lock_t *lock) { STORE(lock, 0, DEVICE_SCOPE); }
void omp_init_lock_with_hint(lock_t *lock, uintptr_t) { omp_init_lock(lock); }
void omp_destroy_lock(lock_t *) {}
void omp_set_lock(lock_t *lock) { wait_for_lock(lock); }

// A loop around a test never ends if the owner is a lane of the same wave, which cannot run meanwhile.
static bool test_lock(lock_t *lock) {
  uint64_t seen = try_lock(lock);
  if (!seen)
    after_locking();
  __builtin_amdgcn_wave_barrier();
  if (is_held_in_this_wave(seen) && is_first_active_lane() && ++tests_in_vain[wave_id()] == MOST_TESTS_IN_VAIN)
    STOP("omp_test_lock or omp_test_nest_lock: a thread keeps trying a lock that a thread of its own wave holds. "
         "They run in lockstep, so it is never released; use `critical` or `atomic`");
  return !seen;
}

int omp_test_lock(lock_t *lock) { return test_lock(lock); }

void omp_unset_lock(lock_t *lock) {
  __asm__ volatile("" ::: "memory");
  FENCE(RELEASE, "agent");
  STORE(lock, 0, DEVICE_SCOPE);
}

// Returns the new count, or 0 if the lock is not this thread's.
static int set_again(lock_t *lock) {
  uint64_t word = LOAD(lock, DEVICE_SCOPE);
  if (owner_of(word) != unique_thread_id())
    return 0;
  if ((word & COUNT_BITS) == COUNT_BITS)
    STOP("a nestable lock can be set at most 65535 times over");
  STORE(lock, word + 1, DEVICE_SCOPE);
  return (word + 1) & COUNT_BITS;
}

void omp_init_nest_lock(lock_t *lock) { omp_init_lock(lock); }
void omp_init_nest_lock_with_hint(lock_t *lock, uintptr_t) { omp_init_lock(lock); }
void omp_destroy_nest_lock(lock_t *) {}

void omp_set_nest_lock(lock_t *lock) {
  if (!set_again(lock))
    wait_for_lock(lock);
}

int omp_test_nest_lock(lock_t *lock) {
  int count = set_again(lock);
  return count ? count : test_lock(lock);
}

void omp_unset_nest_lock(lock_t *lock) {
  uint64_t word = LOAD(lock, DEVICE_SCOPE);
  if ((word & COUNT_BITS) > 1)
    STORE(lock, word - 1, DEVICE_SCOPE);
  else
    omp_unset_lock(lock);
}
