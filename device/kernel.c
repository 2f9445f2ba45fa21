// The start and end of a kernel.

// Returns -1 to the threads that run the kernel's own code, and their numbers to the others.
INLINE static int32_t start_kernel(context_t context, bool needs_worker_loop) {
  wave_contexts[wave_id()] = context;
  if (PROGRAM_USES(nested_regions))
    nested_levels[hardware_thread()] = 0;
  set_controls(INITIAL_CONTROLS);
  start_tasks();
  start_loops();
  start_lastprivate(context);
  if (is_initial_thread(context)) {
    start_shared_stack();
    start_allocators();
  }
  if (mode(context) != GENERIC) {
    if (PROGRAM_USES(chosen_default_allocator))
      hardware_barrier();
    return -1;
  }
  if (is_initial_thread(context))
    return clear_work(), -1;
  if (needs_worker_loop && hardware_thread() < worker_count())
    serve_main_thread();
  return hardware_thread();
}

#if __clang_major__ < 18
INLINE int32_t __kmpc_target_init(location_t *, int8_t kernel_mode, bool needs_worker_loop) {
  // These releases pass SPMD for a kernel that the optimiser has made so, too.
  return start_kernel(kernel_mode & SPMD ? GENERIC_SPMD : GENERIC, needs_worker_loop);
}

INLINE void __kmpc_target_deinit(location_t *, int8_t) {}
#else
struct kernel_environment {
  uint8_t needs_worker_loop, may_nest, mode;
  int32_t min_threads, max_threads, min_teams, max_teams, reduction_bytes;
};

INLINE static int32_t start_in_mode(context_t context, const struct kernel_environment *kernel,
                                    struct launch_environment *launch) {
  context |= kernel->reduction_bytes ? REDUCES_OVER_TEAMS : 0;
  if (context & REDUCES_OVER_TEAMS && is_initial_thread(context))
    launch_environment = launch;
  return start_kernel(context, kernel->needs_worker_loop);
}

INLINE int32_t __kmpc_target_init(const struct kernel_environment *kernel, struct launch_environment *launch) {
  return start_in_mode(kernel->mode & MODE_BITS, kernel, launch);
}

#ifdef OMPRTL_FORTRAN
// `omprtl cc` calls this instead where flang would run a region's serial statements on every thread.
INLINE int32_t __omprtl_start_one_thread(const struct kernel_environment *kernel, struct launch_environment *launch) {
  start_in_mode(GENERIC_SPMD | 1 << SIZE_SHIFT, kernel, launch);
  return hardware_thread() == 0 ? -1 : hardware_thread();
}
#endif

INLINE void __kmpc_target_deinit(void) {}
#endif
