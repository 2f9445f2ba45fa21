// The control variables that a thread can set, and that the threads of its regions inherit.

// As in omp.h.
enum { STATIC_KIND = 1, DYNAMIC_KIND, GUIDED_KIND, AUTO_KIND };
#define MONOTONIC_KIND 0x80000000u

typedef union {
  struct {
    // 0 means as many as there are.
    uint32_t threads : 11;
    uint32_t is_dynamic : 1, max_active_levels : 1;
    uint32_t schedule_after_static : 2, is_monotonic : 1, chunk : 16;
  };
  uint32_t bits;
} controls_t;
enum { LARGEST_CHUNK = 0xffff };

// Chunks of one iteration make neighbouring lanes touch neighbouring memory.
#define INITIAL_CONTROLS ((controls_t){{.max_active_levels = 1, .chunk = 1}})

TEAM_VARIABLE uint32_t thread_controls[MAX_THREADS];
static uint32_t changed_controls;

INLINE static controls_t controls_of(uint32_t thread) {
  return PROGRAM_USES(changed_controls) ? (controls_t){.bits = thread_controls[thread]} : INITIAL_CONTROLS;
}

INLINE static controls_t controls(void) { return controls_of(hardware_thread()); }

INLINE static void set_controls(controls_t new) {
  if (PROGRAM_USES(changed_controls))
    thread_controls[hardware_thread()] = new.bits;
}

#define CHANGE_CONTROL(field, value)                    \
  do {                                                  \
    NOTE_USE(changed_controls);                         \
    controls_t changed = controls();                    \
    changed.field = (value);                            \
    thread_controls[hardware_thread()] = changed.bits;  \
  } while (0)

void omp_set_num_threads(int threads) { CHANGE_CONTROL(threads, MAX(MIN(threads, MAX_THREADS), 1)); }
void omp_set_dynamic(int is_dynamic) { CHANGE_CONTROL(is_dynamic, is_dynamic != 0); }
int omp_get_dynamic(void) { return controls().is_dynamic; }

int omp_get_supported_active_levels(void) { return 1; }
int omp_get_max_active_levels(void) { return controls().max_active_levels; }
int omp_get_nested(void) { return false; }

void omp_set_max_active_levels(int levels) {
  if (levels >= 0)
    CHANGE_CONTROL(max_active_levels, levels > 0);
}

void omp_set_nested(int is_nested) {
  if (is_nested)
    omp_set_max_active_levels(omp_get_supported_active_levels());
}

void omp_set_schedule(uint32_t kind, int chunk) {
  CHANGE_CONTROL(schedule_after_static, kind - STATIC_KIND);
  CHANGE_CONTROL(is_monotonic, (kind & MONOTONIC_KIND) != 0);
  CHANGE_CONTROL(chunk, MIN(MAX(chunk, 0), LARGEST_CHUNK));
}

void omp_get_schedule(uint32_t *kind, int *chunk) {
  controls_t now = controls();
  *kind = (STATIC_KIND + now.schedule_after_static) | (now.is_monotonic ? MONOTONIC_KIND : 0);
  *chunk = now.schedule_after_static ? MAX(now.chunk, 1) : now.chunk;
}
