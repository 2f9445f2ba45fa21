// Tasks. Each runs at once, on the thread that creates it. That satisfies every dependence, and
// leaves nothing to wait for.

struct task;
typedef int32_t (*task_entry_t)(int32_t thread, struct task *);

// The compiler's view. Its private variables follow, and then the shared ones' addresses.
struct task {
  void *shared;
  task_entry_t entry;
  int32_t part;
  task_entry_t destructors;
};
enum { FINAL = 2, HAS_DESTRUCTORS = 8, EXPLICIT = 0x80, TASK_ALIGNMENT = 64 };

// Stands in front of the task.
struct __attribute__((aligned(TASK_ALIGNMENT))) task_header {
  size_t size;
  controls_t outer_controls;
  uint8_t flags, outer_flags;
  // An untied task submits itself again for each of its parts.
  bool is_running, has_next_part;
};

TEAM_VARIABLE uint8_t task_flags[MAX_THREADS];
static uint32_t explicit_tasks;

INLINE static void start_tasks(void) {
  if (PROGRAM_USES(explicit_tasks))
    task_flags[hardware_thread()] = 0;
}

// Without a branch, as nested_level is.
INLINE static uint8_t current_task_flags(void) {
  uint8_t flags = task_flags[hardware_thread()];
  return PROGRAM_USES(explicit_tasks) ? flags : 0;
}

int omp_in_final(void) { return (current_task_flags() & FINAL) != 0; }
int omp_in_explicit_task(void) { return (current_task_flags() & EXPLICIT) != 0; }
int omp_get_max_task_priority(void) { return 0; }

INLINE static struct task_header *header_of(struct task *task) { return (struct task_header *)task - 1; }

INLINE struct task *__kmpc_omp_task_alloc(location_t *, int32_t, int32_t flags, size_t task_bytes, size_t shared_bytes,
                                          task_entry_t entry) {
  task_bytes = ROUND_UP(task_bytes, UNIT);
  size_t size = sizeof(struct task_header) + task_bytes + shared_bytes;
  struct task_header *header = allocate_or_stop(size, TASK_ALIGNMENT);
  *header = (struct task_header){.size = size, .flags = (flags & (FINAL | HAS_DESTRUCTORS)) | EXPLICIT};
  struct task *task = (struct task *)(header + 1);
  task->shared = (char *)task + task_bytes, task->entry = entry, task->part = 0;
  return task;
}

INLINE static void destroy_task(int32_t thread, struct task *task) {
  if (header_of(task)->flags & HAS_DESTRUCTORS)
    task->destructors(thread, task);
  heap_free(header_of(task));
}

INLINE void __kmpc_omp_task_begin_if0(location_t *, int32_t, struct task *task) {
  NOTE_USE(explicit_tasks);
  struct task_header *header = header_of(task);
  header->outer_controls = controls();
  header->is_running = true, header->outer_flags = task_flags[hardware_thread()];
  task_flags[hardware_thread()] = header->flags | (header->outer_flags & FINAL);
}

INLINE void __kmpc_omp_task_complete_if0(location_t *, int32_t thread, struct task *task) {
  struct task_header *header = header_of(task);
  while (header->has_next_part) {
    header->has_next_part = false;
    task->entry(thread, task);
  }
  task_flags[hardware_thread()] = header->outer_flags;
  set_controls(header->outer_controls);
  destroy_task(thread, task);
}

int32_t __kmpc_omp_task(location_t *location, int32_t thread, struct task *task) {
  header_of(task)->has_next_part = true;
  if (!header_of(task)->is_running) {
    __kmpc_omp_task_begin_if0(location, thread, task);
    __kmpc_omp_task_complete_if0(location, thread, task);
  }
  return 0;
}

int32_t __kmpc_omp_task_with_deps(location_t *location, int32_t thread, struct task *task, int32_t, void *, int32_t, void *) {
  return __kmpc_omp_task(location, thread, task);
}

int32_t __kmpc_omp_reg_task_with_affinity(location_t *, int32_t, struct task *, int32_t, void *) { return 0; }
int32_t __kmpc_omp_taskwait(location_t *, int32_t) { return 0; }
int32_t __kmpc_omp_taskyield(location_t *, int32_t, int32_t) { return 0; }
void __kmpc_omp_wait_deps(location_t *, int32_t, int32_t, void *, int32_t, void *) {}
void __kmpc_omp_taskwait_deps_51(location_t *, int32_t, int32_t, void *, int32_t, void *, int32_t) {}
void __kmpc_taskgroup(location_t *, int32_t) {}
void __kmpc_end_taskgroup(location_t *, int32_t) {}

// One thread runs all tasks of a group, so they reduce straight into the variable.
void *__kmpc_taskred_init(int32_t, int32_t, void *items) { return items; }
void *__kmpc_taskred_modifier_init(location_t *, int32_t, int32_t, int32_t, void *items) { return items; }
void *__kmpc_task_reduction_get_th_data(int32_t, void *, void *variable) { return variable; }
void __kmpc_task_reduction_modifier_fini(location_t *, int32_t, int32_t) {}

enum { ANY_TASKS, GRAINSIZE, NUM_TASKS };
typedef void (*task_copy_t)(struct task *to, struct task *from, int32_t is_last);

// `lower` and `upper` point into `pattern`, of which each task is a copy.
void __kmpc_taskloop_5(location_t *location, int32_t thread, struct task *pattern, int32_t, uint64_t *lower,
                       uint64_t *upper, int64_t step, int32_t, int32_t clause, uint64_t value, int32_t is_strict,
                       task_copy_t copy) {
  uint64_t count = step > 0 ? (*upper - *lower + step) / step : (*lower - *upper - step) / -step;
  count = (int64_t)count < 0 ? 0 : count;
  value = MAX(value, 1);
  uint64_t tasks = MAX(clause == NUM_TASKS ? MIN(value, count) : clause == GRAINSIZE ? count / value : 1, 1);
  uint64_t each = count / tasks, extra = count % tasks;
  if (clause == GRAINSIZE && is_strict)
    each = value, extra = 0;

  size_t size = header_of(pattern)->size;
  for (uint64_t done = 0, index = 0, length; done < count; done += length, index++) {
    length = MIN(each + (index < extra), count - done);
    char *memory = __builtin_memcpy(allocate_or_stop(size, TASK_ALIGNMENT), header_of(pattern), size);
#define IN_COPY(pointer) (void *)(memory + ((char *)(pointer) - (char *)header_of(pattern)))
    struct task *task = IN_COPY(pattern);
    task->shared = IN_COPY(pattern->shared);
    *(uint64_t *)IN_COPY(lower) = *lower + done * step;
    *(uint64_t *)IN_COPY(upper) = *lower + (done + length - 1) * step;
#undef IN_COPY
    if (copy)
      copy(task, pattern, done + length == count);
    __kmpc_omp_task(location, thread, task);
  }
  destroy_task(thread, pattern);
}

void __kmpc_taskloop(location_t *location, int32_t thread, struct task *pattern, int32_t is_deferred, uint64_t *lower,
                     uint64_t *upper, int64_t step, int32_t no_group, int32_t clause, uint64_t value, task_copy_t copy) {
  __kmpc_taskloop_5(location, thread, pattern, is_deferred, lower, upper, step, no_group, clause, value, false, copy);
}
