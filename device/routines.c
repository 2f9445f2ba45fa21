// The omp_* routines that ask about the thread, the team and the device.

// The host writes this when it loads the image.
__attribute__((used)) REPLACEABLE SET_BY_HOST struct {
  uint32_t debug_kind, device_count, device_number, dynamic_lds_bytes;
  uint64_t clock_ticks_per_second;
  // Sorted by host address.
  const struct {
    void *host, *device;
  } *indirect_functions;
  uint64_t indirect_function_count, wave_capacity;
} __omp_rtl_device_environment;
#define ENVIRONMENT __omp_rtl_device_environment

INLINE int omp_get_thread_num(void) { return thread_number(current_context()); }
INLINE int omp_get_num_threads(void) { return thread_count(current_context()); }
INLINE int omp_get_team_num(void) { return team_id(); }
INLINE int omp_get_num_teams(void) { return team_count(); }

// These are opaque so that a `dist_schedule` made from them counts as the program's own.
INLINE int omp_get_thread_limit(void) { return opaque(thread_limit(current_context())); }
INLINE int omp_get_max_threads(void) { return opaque(region_size(current_context(), 0)); }
INLINE int omp_get_num_procs(void) { return opaque(hardware_threads()); }
// The host chooses the number of teams, and 0 says that no limit is set here.
int omp_get_max_teams(void) { return 0; }
int omp_get_teams_thread_limit(void) { return omp_get_thread_limit(); }

INLINE int omp_get_level(void) { return current_context() & IN_PARALLEL ? 1 + nested_level() : 0; }
INLINE int omp_get_active_level(void) { return outermost_size(current_context()) > 1; }
INLINE int omp_in_parallel(void) { return omp_get_active_level(); }
INLINE uint16_t __kmpc_parallel_level(location_t *, int32_t) { return omp_get_level(); }

// These two need branches; see nested_level.
#if __clang_major__ < 18
#define BRANCHING_QUERY __attribute__((noinline))
#else
#define BRANCHING_QUERY
#endif

BRANCHING_QUERY int omp_get_ancestor_thread_num(int level) {
  if (level < 0 || level > omp_get_level())
    return -1;
  return level == 1 ? outermost_thread_number(current_context()) : 0;
}

BRANCHING_QUERY int omp_get_team_size(int level) {
  if (level < 0 || level > omp_get_level())
    return -1;
  return level == 1 ? outermost_size(current_context()) : 1;
}

int omp_get_cancellation(void) { return false; }

// A GPU has no places to bind threads to.
int omp_get_proc_bind(void) { return false; }
int omp_get_num_places(void) { return 0; }
int omp_get_place_num(void) { return -1; }
int omp_get_place_num_procs(int) { return 0; }
int omp_get_partition_num_places(void) { return 0; }
void omp_get_place_proc_ids(int, int *) {}
void omp_get_partition_place_nums(int *) {}

INLINE int omp_is_initial_device(void) { return false; }
int omp_get_num_devices(void) { return ENVIRONMENT.device_count; }
int omp_get_initial_device(void) { return ENVIRONMENT.device_count; }
int omp_get_device_num(void) { return ENVIRONMENT.device_number; }
// OpenMP leaves these two unspecified in a target region.
int omp_get_default_device(void) { return ENVIRONMENT.device_number; }
void omp_set_default_device(int) {}

// ROCr before 5.3 does not report the frequency, which is 100 MHz on most GPUs.
double omp_get_wtick(void) {
  return 1.0 / (ENVIRONMENT.clock_ticks_per_second ? ENVIRONMENT.clock_ticks_per_second : 100000000);
}

double omp_get_wtime(void) {
#if __has_builtin(__builtin_readsteadycounter)
  uint64_t ticks = __builtin_readsteadycounter();
#elif __has_builtin(__builtin_amdgcn_s_sendmsg_rtnl)
  enum { GET_REALTIME = 0x83 };
  uint64_t ticks = __builtin_amdgcn_s_sendmsg_rtnl(GET_REALTIME);
#else
  uint64_t ticks = __builtin_amdgcn_s_memrealtime();
#endif
  return ticks * omp_get_wtick();
}

// Turns the host's address of an `indirect` function into the device's.
void *__llvm_omp_indirect_call_lookup(void *function) {
  for (uint64_t low = 0, high = ENVIRONMENT.indirect_function_count; low < high;) {
    uint64_t middle = (low + high) / 2;
    void *host = ENVIRONMENT.indirect_functions[middle].host;
    if (host == function)
      return ENVIRONMENT.indirect_functions[middle].device;
    if ((uintptr_t)host < (uintptr_t)function)
      low = middle + 1;
    else
      high = middle;
  }
  return function;
}
