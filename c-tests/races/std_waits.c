// Rust's prebuilt standard library is not instrumented, so ThreadSanitizer misses the ordering that
// its contended locks give. These wrappers state it. Each capital name is a mangled function.
#include <sanitizer/tsan_interface.h>
#include <stdbool.h>
#include <stdint.h>

#define JOIN(a, b) a##b
#define WRAP(name) JOIN(__wrap_, name)
#define REAL(name) JOIN(__real_, name)

#define ACQUIRES(name)                                                                             \
  void REAL(name)(void *);                                                                         \
  void WRAP(name)(void *lock) {                                                                    \
    REAL(name)(lock);                                                                              \
    __tsan_acquire(lock);                                                                          \
  }
ACQUIRES(MUTEX_LOCK)
ACQUIRES(RWLOCK_READ)
ACQUIRES(RWLOCK_WRITE)

void REAL(CONDVAR_WAIT)(void *, void *);
void WRAP(CONDVAR_WAIT)(void *condition, void *mutex) {
  __tsan_release(mutex);
  REAL(CONDVAR_WAIT)(condition, mutex);
  __tsan_acquire(mutex);
}

bool REAL(CONDVAR_TIMED_WAIT)(void *, void *, uint64_t, uint32_t);
bool WRAP(CONDVAR_TIMED_WAIT)(void *condition, void *mutex, uint64_t seconds, uint32_t nanoseconds) {
  __tsan_release(mutex);
  bool woken = REAL(CONDVAR_TIMED_WAIT)(condition, mutex, seconds, nanoseconds);
  __tsan_acquire(mutex);
  return woken;
}

// The initialiser is a `&mut dyn FnMut`, and the release has to come before `Once` publishes it.
struct closure_table {
  void *drop, *size, *alignment, *call_once;
  void (*call)(void *closure, void *state);
};
struct initialiser {
  void *once, *closure;
  const struct closure_table *table;
};

static void initialise(void *data, void *state) {
  struct initialiser *initialiser = data;
  initialiser->table->call(initialiser->closure, state);
  __tsan_release(initialiser->once);
}

void REAL(ONCE_CALL)(void *, bool, void *, const struct closure_table *, void *);
void WRAP(ONCE_CALL)(void *once, bool force, void *closure, const struct closure_table *table, void *caller) {
  static const struct closure_table releasing = {.call = initialise};
  REAL(ONCE_CALL)(once, force, &(struct initialiser){once, closure, table}, &releasing, caller);
  __tsan_acquire(once);
}
