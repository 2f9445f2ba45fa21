// Part of omprtl_device.c: lets code from clang 22 and flang 22, for which Debian has no device
// runtime, use LLVM 19's.

#define CONTROL_CONSTANT DEVICE_API __attribute__((address_space(4), visibility("hidden")))
// ROCm 5's maths library asks whether denormals are flushed, and clang 22 no longer answers.
CONTROL_CONSTANT int8_t __oclc_daz_opt = 0;
// The runtime reads it to find the implicit arguments, which are alike in versions 5 and 6.
CONTROL_CONSTANT int32_t __oclc_ABI_version = 500;

int omp_get_thread_num(void);
void __kmpc_parallel_51(void *location, int32_t thread, int32_t if_value, int32_t num_threads,
                        int32_t proc_bind, void *body, void *wrapper, void **args, int64_t arg_count);
int omp_get_thread_limit(void);

__attribute__((always_inline)) void __kmpc_parallel_60(void *location, int32_t thread, int32_t if_value,
                                                       int32_t num_threads, int32_t proc_bind, void *body,
                                                       void *wrapper, void **args, int64_t arg_count,
                                                       int32_t is_strict) {
  if (is_strict && if_value && num_threads > omp_get_thread_limit()) {
    printf("num_threads(strict: %d) exceeds the team's limit of %d\n", num_threads, omp_get_thread_limit());
    __builtin_trap();
  }
  __kmpc_parallel_51(location, thread, if_value, num_threads, proc_bind, body, wrapper, args, arg_count);
}

// Flang's loops. LLVM 19 has functions of these names that take the last iteration's number where
// 22 passes the count, so they would run one too many. These replace them.

// Deals [first, end) out to `workers` in chunks, and visits the chunks of `worker`.
#define FOR_EACH_CHUNK(start, first, end, chunk, worker, workers) \
  for (uint64_t start = (first) + (worker) * (chunk); start < (end); start += (workers) * (chunk))

#define LOOP_FUNCTIONS(suffix, type)                                                                  \
  __attribute__((always_inline)) static void run_share##suffix(                                       \
      void (*body)(type, void *), void *argument, uint64_t count, uint64_t team, uint64_t teams,      \
      uint64_t team_chunk, uint64_t thread, uint64_t threads, uint64_t thread_chunk) {                \
    thread_chunk = thread_chunk ? thread_chunk : 1;                                                   \
    team_chunk = team_chunk ? team_chunk : threads * thread_chunk;                                    \
    FOR_EACH_CHUNK(team_start, 0, count, team_chunk, team, teams) {                                   \
      uint64_t end = team_start + team_chunk < count ? team_start + team_chunk : count;               \
      FOR_EACH_CHUNK(start, team_start, end, thread_chunk, thread, threads)                           \
        for (uint64_t i = start; i < start + thread_chunk && i < end; i++)                            \
          body((type)i, argument);                                                                    \
    }                                                                                                 \
  }                                                                                                   \
  __attribute__((always_inline)) void __kmpc_for_static_loop##suffix(                                 \
      void *, void (*body)(type, void *), void *argument, type count, type threads, type chunk,       \
      int8_t) {                                                                                       \
    run_share##suffix(body, argument, count, 0, 1, 0, omp_get_thread_num(), threads, chunk);          \
  }                                                                                                   \
  __attribute__((always_inline)) void __kmpc_distribute_static_loop##suffix(                          \
      void *, void (*body)(type, void *), void *argument, type count, type chunk, int8_t) {           \
    run_share##suffix(body, argument, count, __builtin_amdgcn_workgroup_id_x(),                       \
                      __kmpc_get_hardware_num_blocks(), chunk, 0, 1, 1);                              \
  }                                                                                                   \
  __attribute__((always_inline)) void __kmpc_distribute_for_static_loop##suffix(                      \
      void *, void (*body)(type, void *), void *argument, type count, type threads, type team_chunk,  \
      type thread_chunk, int8_t) {                                                                    \
    run_share##suffix(body, argument, count, __builtin_amdgcn_workgroup_id_x(),                       \
                      __kmpc_get_hardware_num_blocks(), team_chunk, omp_get_thread_num(), threads,    \
                      thread_chunk);                                                                  \
  }

#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wc23-extensions"
LOOP_FUNCTIONS(_4, int32_t)
LOOP_FUNCTIONS(_4u, uint32_t)
LOOP_FUNCTIONS(_8, int64_t)
LOOP_FUNCTIONS(_8u, uint64_t)
#pragma clang diagnostic pop
