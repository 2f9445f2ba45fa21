// Parallel regions.

#include "call_region.h"
#include "stack_copies.h"

// In a generic kernel, this fetches a region's arguments and calls it.
typedef void (*wrapper_t)(uint16_t level, int32_t thread);

// Flang lets all of a wave's lanes into `critical` and `ordered` at once, and no function can hold
// some of them back. So each team of a kernel that has either gets one thread. Such a kernel is
// recognised by its size in LDS, which the compiler adds up over the functions that it can reach.
#ifdef OMPRTL_FORTRAN
enum { EXCLUSION_MARK_BYTES = 16384 };
TEAM_VARIABLE char exclusion_mark[EXCLUSION_MARK_BYTES];
static uint32_t exclusion;

INLINE static void note_exclusion(void) {
  NOTE_USE(exclusion);
  __asm__ volatile("" ::"v"(exclusion_mark));
}

INLINE static bool needs_one_thread(context_t context) {
  // See distribute_on_one_thread.
  if (mode(context) == GENERIC_SPMD && outermost_size(context) == 1)
    return true;
  return PROGRAM_USES(exclusion) && dispatch_packet()->lds_bytes >= EXCLUSION_MARK_BYTES;
}
#else
INLINE static void note_exclusion(void) {}
INLINE static bool needs_one_thread(context_t) { return false; }
#endif

INLINE static uint32_t thread_limit(context_t context) {
  if (needs_one_thread(context))
    return 1;
  return mode(context) == GENERIC ? MAX(worker_count(), 1) : hardware_threads();
}

// The size of an outermost region. `requested` is positive if a clause gives it.
INLINE static uint32_t region_size(context_t context, int32_t requested) {
  controls_t now = controls();
  uint32_t wanted = requested > 0 ? (uint32_t)requested : now.threads, limit = thread_limit(context);
  return !now.max_active_levels ? 1 : wanted ? MIN(wanted, limit) : limit;
}

// What a generic kernel's main thread tells its workers. A null wrapper ends them.
TEAM_VARIABLE wrapper_t work;
TEAM_VARIABLE uint32_t work_size;
TEAM_VARIABLE __typeof__(TEAM_MEMORY uintptr_t *) work_arguments;
// A kernel has only the arrays that its regions use.
TEAM_VARIABLE uintptr_t few_arguments[8], more_arguments[32], most_arguments[MAX_ARGUMENTS];

// When the main thread's wave ends, that completes the barrier at which the workers wait. They must
// then find no work.
INLINE static void clear_work(void) {
  work = NULL;
  FENCE(RELEASE, "workgroup");
}

INLINE static void run_on_workers(wrapper_t wrapper, uint32_t size, void **arguments, size_t count) {
  TEAM_MEMORY uintptr_t *shared = count <= 8 ? few_arguments : count <= 32 ? more_arguments : most_arguments;
  for (size_t i = 0; i < count; i++)
    shared[i] = (uintptr_t)arguments[i];
  work = wrapper, work_size = size, work_arguments = shared;
  reset_barrier_count();
  hardware_barrier();
  idle_through_region();
  clear_work();
}

INLINE void __kmpc_get_shared_variables(void ***arguments) { *arguments = (void **)work_arguments; }

// A worker calls this after the barrier that starts a region, and passes another when it is done.
// A wave that has no part in a region stays here until it has one.
INLINE bool __kmpc_kernel_parallel(wrapper_t *wrapper) {
  uint32_t first_of_wave = __builtin_amdgcn_readfirstlane(hardware_thread());
  while ((*wrapper = work) && first_of_wave >= work_size) {
    idle_through_region();
    hardware_barrier();
  }
  if (!*wrapper)
    return false;
  wave_contexts[wave_id()] = GENERIC | IN_PARALLEL | HAS_IDLE_WAVES | work_size << SIZE_SHIFT;
  set_controls(controls_of(main_thread()));
  return hardware_thread() < work_size;
}

INLINE void __kmpc_kernel_end_parallel(void) {}

// The optimiser usually replaces this loop with one of its own, which makes the same calls.
INLINE static void serve_main_thread(void) {
  for (;;) {
    wrapper_t wrapper;
    hardware_barrier();
    bool takes_part = __kmpc_kernel_parallel(&wrapper);
    if (!wrapper)
      return;
    if (takes_part)
      wrapper(0, hardware_thread());
    hardware_barrier();
  }
}

// Clang leaves a variable on the main thread's stack, even if it is shared, when it has an `allocate`
// directive or a clause of `teams` or `distribute` makes it private.
INLINE static bool workers_can_reach(void **arguments, size_t count) {
  bool is_reachable = count <= MAX_ARGUMENTS;
  for (size_t i = 0; i < count; i++)
    is_reachable &= !is_on_stack(arguments[i]);
  return is_reachable;
}

INLINE static void keep_deep_variables(context_t context);

INLINE static void run_region(context_t outer, bool is_enabled, int32_t requested, region_t region, wrapper_t wrapper,
                              void **arguments, size_t count) {
  keep_deep_variables(outer);
  bool is_nested = outer & IN_PARALLEL, has_whole_team = !is_nested && mode(outer) != GENERIC;
  uint32_t size = is_enabled && !is_nested ? region_size(outer, requested) : 1;
  // Flang gives no wrapper, as its arguments point into the main thread's stack.
  if (!has_whole_team && size > 1 && wrapper) {
#if __clang_major__ <= 18
    // These releases crash if their back end settles the next test, and so drops the wrapper's last use.
    __asm__ volatile("" ::"v"(wrapper));
#endif
    if (workers_can_reach(arguments, count))
      return run_on_workers(wrapper, size, arguments, count);
  }
  size = has_whole_team ? size : 1;

  // An SPMD kernel does nothing between its regions, so the team need not meet there.
  bool is_partial = has_whole_team && size != hardware_threads();
  bool has_idle_waves = is_partial && ROUND_UP(size, WAVE_SIZE) < hardware_threads();
  bool meets = has_idle_waves || (has_whole_team && mode(outer) == GENERIC_SPMD);
  if (has_idle_waves && hardware_thread() == 0)
    reset_barrier_count();
  if (meets)
    hardware_barrier();
  if (has_idle_waves && (uint32_t)__builtin_amdgcn_readfirstlane(hardware_thread()) >= size)
    return idle_through_region();

  context_t inner = outer | NESTED;
  uint32_t outer_level = 0;
  controls_t outer_controls = controls();
  if (is_nested) {
    NOTE_USE(nested_regions);
    outer_level = nested_levels[hardware_thread()];
    nested_levels[hardware_thread()] = MIN(outer_level + 1, UINT8_MAX);
  } else {
    inner = outer | IN_PARALLEL | (has_idle_waves ? HAS_IDLE_WAVES : 0) | size << SIZE_SHIFT;
    wave_contexts[wave_id()] = inner;
  }
  if (!is_partial || hardware_thread() < size)
    call_region(region, inner, arguments, count);
  set_controls(outer_controls);
  if (is_nested)
    nested_levels[hardware_thread()] = outer_level;
  else
    wave_contexts[wave_id()] = outer;
  if (meets)
    hardware_barrier();
}

INLINE static void parallel(context_t outer, bool is_enabled, int32_t requested, region_t region, wrapper_t wrapper,
                            void **arguments, size_t count) {
  // Flang gives no wrapper, and its one argument is a structure of addresses.
  size_t copied = (outer & (MODE_BITS | IN_PARALLEL)) == GENERIC_SPMD && wrapper ? count : 0;
#define REMEMBER(i) uint64_t before_##i = i < copied ? remember_copy(arguments[i]) : 0;
  FOR_FIRST_ARGUMENTS(REMEMBER)
#define ALLOW(i) is_enabled &= i >= copied || size_on_stack(arguments[i]) == size_of_scalar_on_stack(arguments[i]);
  FOR_FIRST_ARGUMENTS(ALLOW)
  if (copied > FIRST_ARGUMENTS)
    is_enabled &= workers_can_reach(arguments + FIRST_ARGUMENTS, copied - FIRST_ARGUMENTS);
  run_region(outer, is_enabled, requested, region, wrapper, arguments, count);
#define RECONCILE(i) if (i < copied && size_of_scalar_on_stack(arguments[i])) reconcile_copies(arguments[i], before_##i);
  FOR_FIRST_ARGUMENTS(RECONCILE)
}

#if __clang_major__ < 22
INLINE void __kmpc_parallel_51(location_t *, int32_t thread, int32_t is_enabled, int32_t requested, int32_t,
                               region_t region, wrapper_t wrapper, void **arguments, size_t count) {
  parallel(context_of(thread), is_enabled, requested, region, wrapper, arguments, count);
}
#else
INLINE void __kmpc_parallel_60(location_t *, int32_t thread, int32_t is_enabled, int32_t requested, int32_t,
                               region_t region, wrapper_t wrapper, void **arguments, size_t count, int32_t is_strict) {
  context_t context = context_of(thread);
  if (is_strict && is_enabled && requested > (context & IN_PARALLEL ? 1 : (int32_t)region_size(context, requested)))
    STOP("num_threads(strict: ...) asks for more threads than the team has; raise its thread_limit");
  parallel(context, is_enabled, requested, region, wrapper, arguments, count);
}
#endif

// The size and the binding reach the calls above as arguments too.
void __kmpc_push_num_threads(location_t *, int32_t, int32_t) {}
void __kmpc_push_proc_bind(location_t *, int32_t, int32_t) {}
// The host has sized the launch.
void __kmpc_push_num_teams(location_t *, int32_t, int32_t, int32_t) {}
void __kmpc_push_num_teams_51(location_t *, int32_t, int32_t, int32_t, int32_t) {}
