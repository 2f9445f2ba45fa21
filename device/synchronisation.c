// The constructs that choose a thread or order memory.

INLINE int32_t __kmpc_masked(location_t *, int32_t thread, int32_t chosen) {
  return thread_number(context_of(thread)) == (uint32_t)chosen;
}

INLINE int32_t __kmpc_master(location_t *location, int32_t thread) { return __kmpc_masked(location, thread, 0); }
INLINE int32_t __kmpc_single(location_t *location, int32_t thread) { return __kmpc_masked(location, thread, 0); }
INLINE void __kmpc_end_masked(location_t *, int32_t) {}
INLINE void __kmpc_end_master(location_t *, int32_t) {}
INLINE void __kmpc_end_single(location_t *, int32_t) {}

INLINE void __kmpc_flush(location_t *) { FENCE(SEQ_CST, "agent"); }

// Cancellation is never enabled on the device.
INLINE int32_t __kmpc_cancel(location_t *, int32_t, int32_t) { return false; }
INLINE int32_t __kmpc_cancellationpoint(location_t *, int32_t, int32_t) { return false; }
INLINE int32_t __kmpc_cancel_barrier(location_t *, int32_t thread) { return team_barrier(context_of(thread)), false; }

// Clang surrounds `critical` with a loop that admits a wave's lanes one by one, using these.
INLINE uint64_t __kmpc_warp_active_thread_mask(void) { return lanes_where(true); }
INLINE void __kmpc_syncwarp(uint64_t) { __builtin_amdgcn_wave_barrier(); }

// OpenMP asks only that a team's threads exclude each other, but programs count on all teams.
INLINE void __kmpc_critical(location_t *, int32_t, uint32_t *lock) {
  note_exclusion();
  uint64_t lanes = lanes_where(true);
  // Only Fortran that was linked without flang gets here so. A message would cost every other
  // `critical` a thread on the host.
  if (lanes & (lanes - 1))
    trap();
  acquire_spin_lock(lock);
}

INLINE void __kmpc_critical_with_hint(location_t *location, int32_t thread, uint32_t *lock, int32_t) {
  __kmpc_critical(location, thread, lock);
}

INLINE void __kmpc_end_critical(location_t *, int32_t, uint32_t *lock) { release_spin_lock(lock); }

// The schedule of an ordered loop already runs one iteration at a time.
INLINE void __kmpc_ordered(location_t *, int32_t) { note_exclusion(); }
INLINE void __kmpc_end_ordered(location_t *, int32_t) {}

TEAM_VARIABLE __typeof__(void **) broadcast_list;

// The variables of the thread that ran `single` may be on its stack, which no other can read, so
// they pass through the heap. Their sizes are not given, but none is larger than the stack.
void __kmpc_copyprivate(location_t *, int32_t thread, size_t list_bytes, void **list, void (*copy)(void *to, void *from),
                        int32_t ran_single) {
  context_t context = context_of(thread);
  if (thread_count(context) == 1)
    return;
  size_t count = list_bytes / sizeof(void *), room = ROUND_UP((size_t)dispatch_packet()->private_bytes, UNIT);
  if (ran_single) {
    size_t start = ROUND_UP(list_bytes, UNIT), size = start + count * room;
    void **shared = zeroed(allocate_or_stop(size, 1), size);
    for (size_t i = 0; i < count; i++)
      shared[i] = is_on_stack(list[i]) ? (char *)shared + start + i * room : list[i];
    copy(shared, list);
    broadcast_list = shared;
  }
  team_barrier(context);
  void **shared = broadcast_list;
  if (!ran_single)
    copy(list, shared);
  team_barrier(context);
  if (ran_single)
    heap_free(shared);
}
