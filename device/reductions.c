// Reductions. The runtime sees a thread's values only as a list, which it passes to functions that
// the compiler wrote. A result of 1 tells one thread to add its list to the original variables.

// Fetches each value of the list with __kmpc_shuffle_*(value, distance), then acts on it.
typedef void (*shuffle_t)(void *list, int16_t lane, int16_t distance, int16_t action);
enum {
  COMBINE = 0,
  // Copies where `lane` is at least `distance`, as unsigned numbers.
  COPY_ABOVE = 1,
  // Combines where `lane` is even.
  COMBINE_IF_EVEN = 2,
};
// Copies or combines between a list and a slot of the buffer that all teams share.
typedef void (*slot_function_t)(void *buffer, int32_t slot, void *list);

// Threads first reduce in groups of 32 lanes, which is as far as newer GPUs can permute.
enum { GROUP_SIZE = 32, MAX_GROUPS = MAX_THREADS / GROUP_SIZE };
enum { DEFAULT_THREADS = OMPRTL_GV_AMDGPU_WAVE64_DEFAULT_WG_SIZE };

// Our own distances. Those below 32 mean what they say, and are not known when compiling.
enum {
  // With a constant distance, for a group whose lanes are all active.
  IN_WHOLE_GROUP = 0x40,
  // With the number of groups. It gathers each group's first lane into the first group's lanes, with
  // half the barriers of the compiler's own function, which moves 4 bytes at a time.
  ACROSS_GROUPS = INT16_MIN,
  WITH_IDLE_WAVES = 0x80,
  NUMBER_BITS = 0x3f,
};
TEAM_VARIABLE uint64_t group_values[MAX_GROUPS];

INLINE static uint64_t gather_groups(uint64_t value, int16_t distance) {
  context_t context = SPMD | IN_PARALLEL | (distance & WITH_IDLE_WAVES ? HAS_IDLE_WAVES : 0);
  if (hardware_thread() % GROUP_SIZE == 0)
    group_values[hardware_thread() / GROUP_SIZE] = value;
  team_barrier(context);
  // That all lanes read is cheaper than a branch.
  value = group_values[MIN(hardware_thread(), (distance & NUMBER_BITS) - 1u)];
  team_barrier(context);
  return value;
}

// Only the lanes that are a multiple of twice the distance need the right value.
INLINE static uint32_t from_lane_above(uint32_t value, int16_t distance) {
  // DPP rotates a row of 16 lanes without the trip through LDS that a permute makes.
  enum { ROTATE_ROW_RIGHT = 0x120, ALL = 0xf, SWAP_ROWS = 0x401f };
#define FROM_SAME_ROW(lanes)   \
  case IN_WHOLE_GROUP | lanes: \
    return __builtin_amdgcn_mov_dpp(value, ROTATE_ROW_RIGHT + 16 - lanes, ALL, ALL, true);
  switch (distance) {
    FROM_SAME_ROW(1)
    FROM_SAME_ROW(2)
    FROM_SAME_ROW(4)
    FROM_SAME_ROW(8)
  case IN_WHOLE_GROUP | 16:
    return WAVE_SIZE == GROUP_SIZE ? __builtin_amdgcn_readlane(value, 16) : __builtin_amdgcn_ds_swizzle(value, SWAP_ROWS);
  default:
    return __builtin_amdgcn_ds_bpermute(4 * (hardware_thread() % WAVE_SIZE + distance), value);
  }
}

// From release 19 on, clang stores the last bytes of a value whose size is no multiple of 4 with a
// store that is too wide, and the optimiser may then drop it. To find out, one shuffle writes a mark
// into the list and a second reads it back. In code without the fault, both fold away.
enum { WRITE_MARK = INT16_MAX, READ_MARK = INT16_MAX - 1, MARK = 0x5b5b5b5b };

INLINE static void check_shuffle(void *dead_list, shuffle_t shuffle) {
  if (__clang_major__ >= 19 && team_id() == 0) {
    shuffle(dead_list, -1, WRITE_MARK, COPY_ABOVE);
    shuffle(dead_list, -1, READ_MARK, COPY_ABOVE);
  }
}

// Not inlined, as every shuffle would get a copy before the check folds.
COLD _Noreturn static void stop_for_lost_bytes(void) {
  STOP("this compiler loses the last bytes of a reduction's array or struct whose size is no multiple of 4. "
       "Pad it, or use a wider type");
}

INLINE int32_t __kmpc_shuffle_int32(int32_t value, int16_t distance, int16_t) {
  if (distance == READ_MARK && (uint8_t)value != (uint8_t)MARK)
    stop_for_lost_bytes();
  if (distance >= READ_MARK)
    return MARK;
  return distance < 0 ? (uint32_t)gather_groups((uint32_t)value, distance) : from_lane_above(value, distance);
}

INLINE int64_t __kmpc_shuffle_int64(int64_t value, int16_t distance, int16_t) {
  if (distance >= READ_MARK)
    return value;
  if (distance < 0)
    return gather_groups(value, distance);
  uint32_t low = from_lane_above(value, distance), high = from_lane_above(value >> 32, distance);
  // For wave32, clang 19 crashes if it folds a DPP move into a 128-bit addition.
  if (WAVE_SIZE == 32)
    low = opaque(low), high = opaque(high);
  return low | (uint64_t)high << 32;
}

// Leaves in the first lane of each group the combination of its lanes, of the wave's first `lanes`.
// Hiding the distance keeps its mask, from which the optimiser sees that it is none of our own.
INLINE static void reduce_lanes(void *list, shuffle_t shuffle, uint32_t lanes) {
#pragma nounroll
  for (uint32_t distance = 1; distance < MIN(lanes, GROUP_SIZE); distance *= 2)
    shuffle(list, hardware_thread() % WAVE_SIZE + distance >= lanes, opaque(distance) % GROUP_SIZE, COMBINE_IF_EVEN);
}

// The same for the first `lanes` of each group, a power of two, where all lanes of the group are
// active. It is spelled out, so that each shuffle has a constant distance.
INLINE static void reduce_in_whole_group(void *list, shuffle_t shuffle, uint32_t lanes) {
#define COMBINE_AT(distance) \
  if (distance >= lanes)     \
    return;                  \
  shuffle(list, 0, IN_WHOLE_GROUP | distance, COMBINE);
  COMBINE_AT(1) COMBINE_AT(2) COMBINE_AT(4) COMBINE_AT(8) COMBINE_AT(16)
}

INLINE static int32_t reduce_threads(context_t context, void *list, shuffle_t shuffle) {
  uint32_t threads = thread_count(context), thread = thread_number(context);
  uint32_t groups = (threads + GROUP_SIZE - 1) / GROUP_SIZE & NUMBER_BITS;
  int16_t across_groups = ACROSS_GROUPS | (context & HAS_IDLE_WAVES ? WITH_IDLE_WAVES : 0);
  if (threads != DEFAULT_THREADS) {
    uint32_t first_of_wave = __builtin_amdgcn_readfirstlane(thread), lanes = MIN(threads - first_of_wave, WAVE_SIZE);
    if (lanes % GROUP_SIZE == 0)
      reduce_in_whole_group(list, shuffle, GROUP_SIZE);
    else
      reduce_lanes(list, shuffle, lanes);
    if (groups > 1)
      shuffle(list, -1, across_groups | groups, COPY_ABOVE);
    if (first_of_wave == 0)
      reduce_lanes(list, shuffle, groups);
  } else {
    // The usual team needs no other test.
    reduce_in_whole_group(list, shuffle, GROUP_SIZE);
    shuffle(list, -1, across_groups | DEFAULT_THREADS / GROUP_SIZE, COPY_ABOVE);
    if (any_lane(thread == 0))
      reduce_in_whole_group(list, shuffle, DEFAULT_THREADS / GROUP_SIZE);
  }
  if (thread == 0)
    return true;
  check_shuffle(list, shuffle);
  return false;
}

#if __clang_major__ < 18
INLINE int32_t __kmpc_nvptx_parallel_reduce_nowait_v2(location_t *, int32_t thread, int32_t, size_t, void *list,
                                                      shuffle_t shuffle, void *) {
  return reduce_threads(context_of(thread), list, shuffle);
}

// These releases have one buffer for all kernels of a file, and give a launch no memory of its own.
// Kernels may overlap, so their teams leave it alone, and take turns at the original variables.
static uint32_t team_reduction_lock;

INLINE int32_t __kmpc_nvptx_teams_reduce_nowait_v2(location_t *, int32_t thread, void *, int32_t, void *, shuffle_t,
                                                   void *, void *, void *, void *, void *) {
  if (!is_initial_thread(context_of(thread)))
    return false;
  acquire_spin_lock(&team_reduction_lock);
  return true;
}

INLINE void __kmpc_nvptx_end_reduce_nowait(int32_t thread) {
  if (!(context_of(thread) & IN_PARALLEL))
    release_spin_lock(&team_reduction_lock);
}
#else
struct team_reduction {
  void *buffer;
  uint32_t slots;
  // Zero at the start and at the end of a launch.
  uint32_t *finished_teams;
  slot_function_t copy_to_slot, combine_into_slot, copy_from_slot, combine_from_slot;
};

// Returns whether all other teams have done so before.
INLINE static bool leave_in_slot(struct team_reduction reduction, void *list) {
  uint32_t slot = team_id() % reduction.slots, earlier_teams = team_id() - slot;
  if (earlier_teams) {
    // Teams start in order, so those that had the slots before are running or done.
    while (LOAD(reduction.finished_teams, DEVICE_SCOPE) < earlier_teams)
      __builtin_amdgcn_s_sleep(4);
    FENCE(ACQUIRE, "agent");
    reduction.combine_into_slot(reduction.buffer, slot, list);
  } else {
    reduction.copy_to_slot(reduction.buffer, slot, list);
  }
  FENCE(RELEASE, "agent");
  return FETCH_ADD(reduction.finished_teams, 1, DEVICE_SCOPE) == team_count() - 1;
}

// Only the initial thread's wave comes here. The last team to finish combines the slots, in an
// order that does not depend on timing.
INLINE static int32_t reduce_teams(context_t context, struct team_reduction reduction, void *list, shuffle_t shuffle) {
  bool is_initial = is_initial_thread(context);
  if (!__builtin_amdgcn_readfirstlane(is_initial && leave_in_slot(reduction, list)))
    return false;
  FENCE(ACQUIRE, "agent");
  // In an SPMD kernel each thread has a list of its own, so a whole group can help.
  uint32_t slots = MIN(team_count(), reduction.slots), lane = hardware_thread() % WAVE_SIZE;
  uint32_t lanes = mode(context) == SPMD ? MIN(slots, MIN(hardware_threads(), GROUP_SIZE)) : 1;
  if (lane < lanes) {
    reduction.copy_from_slot(reduction.buffer, lane, list);
    for (uint32_t slot = lane + lanes; slot < slots; slot += lanes)
      reduction.combine_from_slot(reduction.buffer, slot, list);
    reduce_lanes(list, shuffle, lanes);
  }
  if (is_initial)
    STORE(reduction.finished_teams, 0, DEVICE_SCOPE);
  return is_initial;
}

INLINE static bool is_in_initial_wave(context_t context) { return mode(context) == GENERIC || wave_id() == 0; }

#define SLOT_FUNCTIONS slot_function_t copy_to, slot_function_t combine_into, slot_function_t copy_from, slot_function_t combine_from

// The host gives one to each launch of a kernel that reduces over teams.
struct launch_environment {
#if __clang_major__ < 23
  uint32_t finished_teams, unused;
  void *reduction_buffer;
#else
  void *reduction_buffer, *unused;
  uint32_t finished_teams;
#endif
};
TEAM_VARIABLE __typeof__(struct launch_environment *) launch_environment;

INLINE int32_t __kmpc_nvptx_parallel_reduce_nowait_v2(location_t *, size_t, void *list, shuffle_t shuffle, void *) {
  return reduce_threads(current_context(), list, shuffle);
}

INLINE static int32_t reduce_in_launch_buffer(uint32_t slots, void *list, shuffle_t shuffle, SLOT_FUNCTIONS) {
  context_t context = current_context();
  if (team_count() == 1 || !is_in_initial_wave(context))
    return is_initial_thread(context);
  struct launch_environment *launch = launch_environment;
  struct team_reduction reduction = {
      launch->reduction_buffer, slots, &launch->finished_teams, copy_to, combine_into, copy_from, combine_from};
  return reduce_teams(context, reduction, list, shuffle);
}

#if __clang_major__ < 23
// The result only comes back to the function below, where just one wave looks the buffer up.
INLINE void *__kmpc_reduction_get_fixed_buffer(void) { return NULL; }

INLINE int32_t __kmpc_nvptx_teams_reduce_nowait_v2(location_t *, void *, int32_t slots, size_t, void *list,
                                                   shuffle_t shuffle, void *, SLOT_FUNCTIONS) {
  return reduce_in_launch_buffer(slots, list, shuffle, copy_to, combine_into, copy_from, combine_from);
}
#else
// The buffer has a slot for every team.
INLINE int32_t __kmpc_gpu_xteam_reduce_nowait(location_t *, void *list, shuffle_t shuffle, void *, slot_function_t copy_to,
                                              slot_function_t copy_from, slot_function_t combine_from) {
  return reduce_in_launch_buffer(UINT32_MAX, list, shuffle, copy_to, NULL, copy_from, combine_from);
}
#endif
#endif
