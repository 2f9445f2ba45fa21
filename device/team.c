// What the threads of a team share: barriers, and variables that more than one of them can reach.

// The hardware's barrier waits for every wave, so those that take no part in a region join its
// barriers. This count lets them tell the program's barriers from the one that ends the region.
TEAM_VARIABLE uint32_t barriers_in_region;

INLINE static void team_barrier(context_t context) {
  if (!in_outermost_region(context) || (mode(context) == GENERIC && !(context & HAS_IDLE_WAVES)))
    return;
  if (context & HAS_IDLE_WAVES && hardware_thread() == 0)
    FETCH_ADD(&barriers_in_region, 1, TEAM_SCOPE);
  hardware_barrier();
}

// Call it from one thread, before the barrier that starts the region.
INLINE static void reset_barrier_count(void) { STORE(&barriers_in_region, 0, TEAM_SCOPE); }

// Returns after the barrier that ends the region.
INLINE static void idle_through_region(void) {
  uint32_t passed = 0;
  do
    hardware_barrier();
  while (LOAD(&barriers_in_region, TEAM_SCOPE) >= ++passed);
}

INLINE void __kmpc_barrier(location_t *, int32_t thread) { team_barrier(context_of(thread)); }

// The optimiser calls these where all of the team's threads arrive.
INLINE void __kmpc_barrier_simple_spmd(location_t *, int32_t) { hardware_barrier(); }
INLINE void __kmpc_barrier_simple_generic(location_t *, int32_t) { hardware_barrier(); }

// No thread can reach another's stack, so compilers move out of it each variable that may be
// shared. The initial thread's go on a small stack in LDS while they fit, and all others in the heap.
enum { SHARED_ALIGNMENT = 16, SHARED_STACK_BYTES = OMPRTL_GV_AMDGPU_WAVE64_SIMPLE_BUFFER_SIZE };
TEAM_VARIABLE __attribute__((aligned(SHARED_ALIGNMENT))) char shared_stack[SHARED_STACK_BYTES];
TEAM_VARIABLE uint32_t shared_stack_used;

INLINE static void start_shared_stack(void) { shared_stack_used = 0; }

INLINE static void *allocate_shared(context_t context, size_t size) {
  if (!(context & IN_PARALLEL) && is_initial_thread(context) && size <= SHARED_STACK_BYTES) {
    // The kernels that run constructors never set the count, so any value must be safe.
    uint64_t start = ROUND_UP((uint64_t)shared_stack_used, SHARED_ALIGNMENT);
    if (start + size < SHARED_STACK_BYTES) {
      shared_stack_used = start + size;
      return (void *)&shared_stack[start];
    }
  }
  return allocate_or_stop(size, SHARED_ALIGNMENT);
}

// When the optimiser makes a kernel SPMD, it leaves a team's allocations to thread 0. It overlooks
// those that it meant to move to LDS and then found too large, so all threads ask for the same variable.
INLINE static bool whole_team_is_here(context_t context) {
  return (context & (MODE_BITS | IN_PARALLEL)) == GENERIC_SPMD && lanes_where(hardware_thread() != 0);
}

TEAM_VARIABLE __typeof__(void *) team_allocation;

// Inlined along with the regions. If the optimiser saw this call beside an inlined region, it would
// take the variable for a private one and put it on the stack.
INLINE void *__kmpc_alloc_shared(size_t size) {
  context_t context = current_context();
  note_team_variable(context);
  bool is_for_team = whole_team_is_here(context);
  void *pointer = !is_for_team || hardware_thread() == 0 ? allocate_shared(context, size) : NULL;
  if (is_for_team) {
    if (hardware_thread() == 0) {
      // Or the optimiser would give each thread the value that it would itself have stored.
      __asm__ volatile("" : "+v"(pointer));
      team_allocation = pointer;
    }
    hardware_barrier();
    pointer = team_allocation;
    hardware_barrier();
  }
  return pointer;
}

INLINE void __kmpc_free_shared(void *pointer, size_t) {
  if (whole_team_is_here(current_context())) {
    hardware_barrier();
    if (hardware_thread() != 0)
      return;
  }
  if (is_in_lds(pointer))
    shared_stack_used = (char *)pointer - (char *)shared_stack;
  else
    heap_free(pointer);
}
