// A thread's context: the kind of kernel, and the parallel region that the thread is in.
//
// Compilers pass a thread's "global thread number" to most calls without looking at it. Ours is
// the context itself. After inlining it is a constant, so an ordinary loop needs no state in
// memory. Only calls that get no such number read the copy in LDS.

typedef uint32_t context_t;
enum {
  // As the compiler numbers them. In a generic kernel one thread runs the code outside parallel
  // regions. In the others all threads do, and in GENERIC_SPMD that code has effects.
  GENERIC = 1,
  SPMD = 2,
  GENERIC_SPMD = 3,
  MODE_BITS = 3,

  REDUCES_OVER_TEAMS = 1 << 2,
  IN_PARALLEL = 1 << 3,
  // Some waves of the team take no part in the region. See team_barrier.
  HAS_IDLE_WAVES = 1 << 4,
  // The number of threads in the outermost parallel region. Outside one, 0 unless there can be only 1.
  SIZE_SHIFT = 5,
  SIZE_BITS = 0x7ff << SIZE_SHIFT,
  // In a parallel region within another. Such a region has one thread.
  NESTED = 1 << 16,
  // Tells a context from the plain thread number that a generic kernel's workers are given.
  IS_CONTEXT = 1 << 30,
};

// A wave enters and leaves an outermost region as a whole, and nested ones lane by lane.
TEAM_VARIABLE uint16_t wave_contexts[MAX_WAVES];
TEAM_VARIABLE uint8_t nested_levels[MAX_THREADS];
static uint32_t nested_regions;

// Without a branch. Clang 16 and 17 move some queries ahead of a function's local variables, and
// cannot compile those if an inlined branch then comes first.
INLINE static uint32_t nested_level(void) {
  uint32_t level = nested_levels[hardware_thread()];
  return PROGRAM_USES(nested_regions) ? level : 0;
}

INLINE static context_t current_context(void) {
  return wave_contexts[wave_id()] | IS_CONTEXT | (nested_level() ? NESTED : 0);
}

INLINE static context_t context_of(int32_t thread) {
  if (thread & IS_CONTEXT)
    return thread;
  return IS_CONTEXT | GENERIC | IN_PARALLEL | HAS_IDLE_WAVES | (wave_contexts[wave_id()] & SIZE_BITS);
}

INLINE static uint32_t mode(context_t context) { return context & MODE_BITS; }
INLINE static bool in_outermost_region(context_t context) { return (context & (IN_PARALLEL | NESTED)) == IN_PARALLEL; }
INLINE static uint32_t outermost_size(context_t context) { return (context & SIZE_BITS) >> SIZE_SHIFT; }
INLINE static uint32_t thread_count(context_t context) { return in_outermost_region(context) ? outermost_size(context) : 1; }

// Compilers fix the layout of a generic kernel: the main thread is the first of the last wave, and
// the workers leave a wave's worth of threads free.
INLINE static uint32_t main_thread(void) { return (hardware_threads() - 1) & -WAVE_SIZE; }
INLINE static uint32_t worker_count(void) { return MAX(hardware_threads(), WAVE_SIZE) - WAVE_SIZE; }

// The thread that OpenMP calls a team's initial one.
INLINE static bool is_initial_thread(context_t context) {
  return hardware_thread() == (mode(context) == GENERIC ? main_thread() : 0);
}

// A region of one thread may run on the main thread, whose hardware number is not 0.
INLINE static uint32_t outermost_thread_number(context_t context) {
  return mode(context) == GENERIC && !(context & HAS_IDLE_WAVES) ? 0 : hardware_thread();
}

INLINE static uint32_t thread_number(context_t context) {
  return in_outermost_region(context) ? outermost_thread_number(context) : 0;
}

// The compiler's description of a place in the source.
typedef const struct location location_t;

INLINE int32_t __kmpc_global_thread_num(location_t *) { return current_context(); }
INLINE int8_t __kmpc_is_spmd_exec_mode(void) { return mode(current_context()) != GENERIC; }
INLINE uint32_t __kmpc_get_hardware_thread_id_in_block(void) { return hardware_thread(); }
INLINE uint32_t __kmpc_get_hardware_num_threads_in_block(void) { return hardware_threads(); }
INLINE uint32_t __kmpc_get_hardware_num_blocks(void) { return team_count(); }
INLINE uint32_t __kmpc_get_warp_size(void) { return WAVE_SIZE; }
