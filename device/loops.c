// Shares out loops. Compilers number the iterations in steps of 1, and bounds are inclusive.

// As compilers number them.
enum schedule {
  STATIC_CHUNKED = 33,
  STATIC,
  DYNAMIC,
  GUIDED,
  RUNTIME,
  AUTO,
  STATIC_SIMD = 45,
  GUIDED_SIMD,
  RUNTIME_SIMD,
  ORDERED_OFFSET = 32,
  DISTRIBUTE_CHUNKED = 91,
  // Clang 23 makes one loop of `distribute parallel for`.
  OVER_ALL_TEAMS = 93,
  // Without the bits for `monotonic` and `nonmonotonic`. Every schedule here is monotonic.
  SCHEDULE_BITS = 0xff,
};

// An iteration of a doacross loop waits for earlier ones, which a lane cannot do for its
// neighbours. So one thread at a time runs such a loop.
TEAM_VARIABLE bool waves_in_doacross[MAX_WAVES];
static uint32_t doacross_loops;

INLINE static void start_loops(void) {
  if (PROGRAM_USES(doacross_loops))
    waves_in_doacross[wave_id()] = false;
}

INLINE static bool in_doacross(context_t context) {
  return PROGRAM_USES(doacross_loops) && thread_count(context) > 1 && waves_in_doacross[wave_id()];
}

INLINE static void set_doacross(int32_t thread, bool is_inside) {
  NOTE_USE(doacross_loops);
  if (thread_count(context_of(thread)) > 1)
    waves_in_doacross[wave_id()] = is_inside;
}

void __kmpc_doacross_init(location_t *, int32_t thread, int32_t, void *) { set_doacross(thread, true); }
void __kmpc_doacross_fini(location_t *, int32_t thread) { set_doacross(thread, false); }
void __kmpc_doacross_wait(location_t *, int32_t, int64_t *) {}
void __kmpc_doacross_post(location_t *, int32_t, int64_t *) {}

// Where the program names no `dist_schedule`, clang asks for chunks of the team's size. A chunk
// that the program chose may be as large, but the optimiser cannot prove that it is.
INLINE static bool is_default_chunk(uint64_t chunk) {
  bool is_equal = chunk == hardware_threads();
  return __omprtl_is_constant(is_equal) && is_equal;
}

// The host launches few enough teams that a stride of this many iterations each cannot overflow.
enum { SMALL_CHUNK = 256 };

#define STATIC_SCHEDULES(suffix, T, Signed, Unsigned)                                                             \
  /* One block for each worker, as equal as they can be. */                                                       \
  INLINE static void share_blocks##suffix(int32_t *is_last, T *lower, T *upper, Signed *stride, uint32_t worker,  \
                                          uint32_t workers) {                                                     \
    Unsigned count = (Unsigned)*upper - *lower + 1, each = count / workers, extra = count % workers;              \
    Unsigned offset = worker * each + MIN(worker, extra), length = each + (worker < extra);                       \
    *is_last = length && offset + length == count;                                                                \
    *lower += offset, *upper = *lower + length - 1, *stride = count - offset;                                     \
  }                                                                                                               \
                                                                                                                  \
  /* Chunks dealt out in turn. The compiler's loop cuts the last one short. */                                    \
  INLINE static void share_chunks##suffix(int32_t *is_last, T *lower, T *upper, Signed *stride, uint32_t worker,  \
                                          uint32_t workers, Unsigned chunk, bool is_small) {                      \
    Unsigned span = (Unsigned)*upper - *lower, last_chunk = span / chunk, offset = worker * chunk;                \
    *is_last = last_chunk % workers == worker;                                                                    \
    *stride = workers * chunk;                                                                                    \
    if (!is_small && last_chunk < workers) {                                                                      \
      /* At most one chunk each. Its successor starts just past the end, which cannot overflow. */                \
      offset = worker <= last_chunk ? offset : span + 1;                                                          \
      *stride = span + 1 - offset;                                                                                \
      chunk = MIN(chunk, span + 1 - offset);                                                                      \
    }                                                                                                             \
    *lower += offset, *upper = *lower + chunk - 1;                                                                \
  }                                                                                                               \
                                                                                                                  \
  INLINE void __kmpc_for_static_init##suffix(location_t *, int32_t thread, int32_t schedule, int32_t *is_last,    \
                                             T *lower, T *upper, Signed *stride, Signed, Signed chunk) {          \
    context_t context = context_of(thread);                                                                       \
    uint32_t worker = thread_number(context), workers = thread_count(context);                                    \
    if ((schedule & SCHEDULE_BITS) == OVER_ALL_TEAMS)                                                             \
      worker += team_id() * workers, workers *= team_count();                                                     \
    if (in_doacross(context)) {                                                                                   \
      if (worker != 0)                                                                                            \
        return (void)(*lower = *upper + 1, *is_last = false);                                                     \
      workers = 1;                                                                                                \
    }                                                                                                             \
    if ((schedule & SCHEDULE_BITS) == STATIC)                                                                     \
      share_blocks##suffix(is_last, lower, upper, stride, worker, workers);                                       \
    else                                                                                                          \
      share_chunks##suffix(is_last, lower, upper, stride, worker, workers, MAX(chunk, 1), chunk <= SMALL_CHUNK);  \
    note_inner_loop(context, *is_last);                                                                           \
  }                                                                                                               \
                                                                                                                  \
  INLINE void __kmpc_distribute_static_init##suffix(location_t *, int32_t thread, int32_t schedule,               \
                                                    int32_t *is_last, T *lower, T *upper, Signed *stride, Signed, \
                                                    Signed chunk) {                                               \
    context_t context = context_of(thread);                                                                       \
    Unsigned span = (Unsigned)*upper - *lower;                                                                    \
    if ((schedule & SCHEDULE_BITS) == DISTRIBUTE_CHUNKED) {                                                       \
      bool is_default = is_default_chunk(chunk), is_small = is_default || chunk <= SMALL_CHUNK;                   \
      Unsigned size = is_default ? (Unsigned)chunk : (Unsigned)MAX(chunk, 1);                                     \
      /* A team reduces after each chunk, so where it has the choice it takes its share as one. */                \
      if (is_default && context & REDUCES_OVER_TEAMS)                                                             \
        size *= span / (size * team_count()) + 1, is_small = false;                                               \
      share_chunks##suffix(is_last, lower, upper, stride, team_id(), team_count(), size, is_small);               \
    } else {                                                                                                      \
      share_blocks##suffix(is_last, lower, upper, stride, team_id(), team_count());                               \
    }                                                                                                             \
    start_outer_loop(context, is_last);                                                                           \
  }

INLINE void __kmpc_for_static_fini(location_t *, int32_t) {}
INLINE void __kmpc_distribute_static_fini(location_t *, int32_t) {}

// The loop whose chunks the team's threads fetch one by one. `next` is the offset of the first
// iteration that has not been handed out or, in an ordered loop, finished.
enum dispatch_order { TO_ANY_THREAD, IN_TURN, ONE_AT_A_TIME };
TEAM_VARIABLE struct {
  uint64_t first, span, chunk, next;
  enum dispatch_order order;
} dispatched;

// Guided chunks stay at their smallest size, since large ones scatter a wave's memory accesses.
INLINE static void start_dispatch(context_t context, int32_t schedule, uint64_t first, uint64_t span, int64_t chunk) {
  if (thread_count(context) == 1)
    return;
  schedule &= SCHEDULE_BITS;
  bool is_ordered = schedule >= STATIC_CHUNKED + ORDERED_OFFSET;
  schedule -= is_ordered ? ORDERED_OFFSET : 0;
  if (schedule == RUNTIME || schedule == RUNTIME_SIMD) {
    controls_t now = controls();
    chunk = now.chunk;
    schedule = now.schedule_after_static ? DYNAMIC : chunk ? STATIC_CHUNKED : STATIC;
  }
  if (schedule == STATIC)
    chunk = span / thread_count(context) + 1;
  bool is_static = schedule == STATIC || schedule == STATIC_CHUNKED || schedule == STATIC_SIMD || schedule == AUTO;

  team_barrier(context);
  if (hardware_thread() == 0) {
    dispatched.first = first, dispatched.span = span, dispatched.next = 0;
    dispatched.chunk = MIN((uint64_t)MAX(chunk, 1) - 1, span) + 1;
    dispatched.order = is_ordered || in_doacross(context) ? ONE_AT_A_TIME : is_static ? IN_TURN : TO_ANY_THREAD;
  }
  team_barrier(context);
}

#define NOT_YET UINT64_MAX

// The offset of the thread's next chunk, which may lie past the end. `progress` is private to the
// thread and starts at 1: it holds 1, twice the chunks finished, and 1 more while in a chunk.
INLINE static uint64_t next_chunk_in_turn(context_t context, uint64_t *progress) {
  bool was_in_chunk = *progress % 2 == 0, must_wait = dispatched.order == ONE_AT_A_TIME;
  if (was_in_chunk && must_wait) {
    FENCE(RELEASE, "workgroup");
    FETCH_ADD(&dispatched.next, dispatched.chunk, TEAM_SCOPE);
  }
  *progress += was_in_chunk;
  uint64_t offset = (*progress / 2 * thread_count(context) + hardware_thread()) * dispatched.chunk;
  if (must_wait && offset <= dispatched.span) {
    if (LOAD(&dispatched.next, TEAM_SCOPE) != offset) {
      __builtin_amdgcn_s_sleep(1);
      return NOT_YET;
    }
    FENCE(ACQUIRE, "workgroup");
  }
  ++*progress;
  return offset;
}

// Clang starts `is_last` at 0, `stride` at 1 and the bounds at the whole loop's, and does not read
// `stride` again. They serve as the thread's own state, for which the runtime has no place.
#define DISPATCHED_SCHEDULES(suffix, T, Signed, Unsigned)                                                         \
  INLINE void __kmpc_dispatch_init##suffix(location_t *, int32_t thread, int32_t schedule, T lower, T upper,      \
                                           Signed, Signed chunk) {                                                \
    start_dispatch(context_of(thread), schedule, lower, (Unsigned)upper - lower, chunk);                          \
  }                                                                                                               \
                                                                                                                  \
  INLINE int32_t __kmpc_dispatch_next##suffix(location_t *, int32_t thread, int32_t *is_last, T *lower, T *upper, \
                                              Signed *stride) {                                                   \
    context_t context = context_of(thread);                                                                       \
    if (thread_count(context) == 1)                                                                               \
      return *is_last ? false : (*is_last = true);                                                                \
    uint64_t offset, progress = (Unsigned)*stride, chunk = dispatched.chunk;                                      \
    if (dispatched.order == TO_ANY_THREAD) {                                                                      \
      offset = FETCH_ADD(&dispatched.next, chunk, TEAM_SCOPE);                                                    \
    } else {                                                                                                      \
      offset = next_chunk_in_turn(context, &progress);                                                            \
      *stride = progress;                                                                                         \
      /* Waiting here would stop the lane whose turn it is. An empty chunk brings this one back. */               \
      if (offset == NOT_YET)                                                                                      \
        return *lower = opaque(1), *upper = 0, true;                                                              \
    }                                                                                                             \
    note_inner_loop(context, *is_last);                                                                           \
    if (offset > dispatched.span)                                                                                 \
      return false;                                                                                               \
    Unsigned rest = dispatched.span - offset, after_first = MIN((Unsigned)(chunk - 1), rest);                     \
    *lower = dispatched.first + offset, *upper = *lower + after_first, *is_last = after_first == rest;            \
    return true;                                                                                                  \
  }                                                                                                               \
                                                                                                                  \
  INLINE void __kmpc_dispatch_fini##suffix(location_t *, int32_t) {}

INLINE void __kmpc_dispatch_deinit(location_t *, int32_t) {}

// Flang hands over the body of a loop. A chunk of 0 leaves the size to the runtime.
#if __clang_major__ >= 22
// For `distribute` around `parallel`, flang starts every thread on the serial code too, each with
// its own copy of the team's variables. So only one may enter. Returns whether this thread does.
INLINE static bool distribute_on_one_thread(void) {
  context_t context = current_context();
  if (mode(context) != GENERIC_SPMD)
    return true;
  wave_contexts[wave_id()] = context | 1 << SIZE_SHIFT;
  return hardware_thread() == 0;
}

#define BODY_LOOPS(suffix, T, Signed, Unsigned)                                                                    \
  INLINE static void run_chunks##suffix(void (*body)(T, void *), void *argument, Unsigned first, Unsigned end,     \
                                        Unsigned chunk, uint32_t worker, uint32_t workers) {                       \
    if (chunk <= 1)                                                                                                \
      for (Unsigned i = first + worker; i < end; i += workers)                                                     \
        body(i, argument);                                                                                         \
    else                                                                                                           \
      for (uint64_t start = first + (uint64_t)worker * chunk; start < end; start += (uint64_t)workers * chunk)     \
        for (Unsigned i = start; i < MIN(start + chunk, end); i++)                                                 \
          body(i, argument);                                                                                       \
  }                                                                                                                \
                                                                                                                   \
  INLINE void __kmpc_for_static_loop##suffix(location_t *, void (*body)(T, void *), void *argument, T count,       \
                                             T threads, T chunk, int8_t) {                                         \
    run_chunks##suffix(body, argument, 0, count, chunk, thread_number(current_context()), threads);                \
  }                                                                                                                \
                                                                                                                   \
  INLINE void __kmpc_distribute_static_loop##suffix(location_t *, void (*body)(T, void *), void *argument,         \
                                                    T count, T chunk, int8_t) {                                    \
    /* Blocks, as `dist_schedule(static)` asks. Flang passes the same for no clause at all. */                     \
    chunk = chunk ? chunk : ((Unsigned)count - 1) / team_count() + 1;                                              \
    if (distribute_on_one_thread())                                                                                \
      run_chunks##suffix(body, argument, 0, count, chunk, team_id(), team_count());                                \
  }                                                                                                                \
                                                                                                                   \
  INLINE void __kmpc_distribute_for_static_loop##suffix(location_t *, void (*body)(T, void *), void *argument,     \
                                                        T count, T threads, T team_chunk, T chunk, int8_t) {       \
    uint32_t thread = thread_number(current_context());                                                            \
    if (!team_chunk)                                                                                               \
      return run_chunks##suffix(body, argument, 0, count, chunk, team_id() * threads + thread,                     \
                                team_count() * threads);                                                           \
    for (uint64_t start = (uint64_t)team_id() * team_chunk; start < (Unsigned)count;                               \
         start += (uint64_t)team_count() * team_chunk)                                                             \
      run_chunks##suffix(body, argument, start, MIN(start + team_chunk, (Unsigned)count), chunk, thread, threads); \
  }
#else
#define BODY_LOOPS(...)
#endif

#define LOOP_FUNCTIONS(...) STATIC_SCHEDULES(__VA_ARGS__) DISPATCHED_SCHEDULES(__VA_ARGS__) BODY_LOOPS(__VA_ARGS__)
LOOP_FUNCTIONS(_4, int32_t, int32_t, uint32_t)
LOOP_FUNCTIONS(_4u, uint32_t, int32_t, uint32_t)
LOOP_FUNCTIONS(_8, int64_t, int64_t, uint64_t)
LOOP_FUNCTIONS(_8u, uint64_t, int64_t, uint64_t)
