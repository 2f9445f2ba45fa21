// An interop object's HSA queue, in order with OpenMP's tasks. The foreign work is barrier packets,
// whose signals let the program hold it back and see it end.
#include <hsa/hsa.h>
#include <pthread.h>
#include <stdatomic.h>

#include "../runtime/support.h"

// The runtime has opened the library.
#define HSA(name) ((__typeof__(&name))dlsym(dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD), #name))

// Long enough for work to have run, had nothing held it back.
static void linger(void) { usleep(20000); }

static hsa_signal_t new_signal(void) {
  hsa_signal_t signal;
  CHECK(HSA(hsa_signal_create)(1, 0, NULL, &signal) == HSA_STATUS_SUCCESS);
  return signal;
}

static int has_ended(hsa_signal_t signal) { return HSA(hsa_signal_load_scacquire)(signal) == 0; }
static void release(hsa_signal_t signal) { HSA(hsa_signal_store_screlease)(signal, 0); }

// Adds work that cannot end before `start` is released, and gives the signal of its end.
static hsa_signal_t add_work(omp_interop_t object, hsa_signal_t start) {
  int status;
  hsa_queue_t *queue = omp_get_interop_ptr(object, omp_ipr_targetsync, &status);
  CHECK(status == omp_irc_success);
  uint64_t index = HSA(hsa_queue_add_write_index_relaxed)(queue, 1);
  hsa_barrier_and_packet_t *packet = (hsa_barrier_and_packet_t *)queue->base_address + index % queue->size;
  hsa_signal_t end = new_signal();
  *packet = (hsa_barrier_and_packet_t){.header = HSA_PACKET_TYPE_INVALID, .dep_signal = {start}, .completion_signal = end};
  __atomic_store_n(&packet->header, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
  HSA(hsa_signal_store_screlease)(queue->doorbell_signal, index);
  return end;
}

static void properties(void) {
  omp_interop_t object = omp_interop_none;
  // Compilers pass this as `target` alone.
#pragma omp interop init(target, targetsync : object) device(1)
  int status;
  CHECK(strcmp(omp_get_interop_str(object, omp_ipr_fr_name, &status), "hsa") == 0);
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &status) == 1);
  char name[64];
  hsa_agent_t agent = {(uint64_t)omp_get_interop_ptr(object, omp_ipr_device, &status)};
  CHECK(HSA(hsa_agent_get_info)(agent, HSA_AGENT_INFO_NAME, name) == HSA_STATUS_SUCCESS && strcmp(name, "gfx90a") == 0);
  CHECK(strcmp(omp_get_interop_type_desc(object, omp_ipr_targetsync), "hsa_queue_t *") == 0);
  hsa_signal_t end = add_work(object, (hsa_signal_t){0});
#pragma omp interop destroy(object)
  CHECK(has_ended(end) && object == omp_interop_none);
  mark_device();
}

static void use_waits_for_the_queue(void) {
  omp_interop_t object = omp_interop_none;
#pragma omp interop init(targetsync : object)
  hsa_signal_t start = new_signal(), end = add_work(object, start);
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) {
#pragma omp interop use(object)
    CHECK(has_ended(end));
  } else {
    linger(), release(start);
  }
#pragma omp interop destroy(object)
  mark_device();
}

static void tasks_follow_the_queue(void) {
  omp_interop_t object = omp_interop_none;
  int value = 0;
#pragma omp interop init(targetsync : object)
  hsa_signal_t start = new_signal();
  add_work(object, start);
#pragma omp interop destroy(object) nowait depend(out : value)
#pragma omp target map(value, ran_on_device) nowait depend(inout : value)
  value = 1, MARK_DEVICE();
  linger();
  CHECK(__atomic_load_n(&value, __ATOMIC_RELAXED) == 0);
  release(start);
#pragma omp taskwait
  CHECK(value == 1);
}

// The second queue waits for a region, which waits for the first queue. There are more constructs
// than libomp has threads for them, and none may hold up this thread.
static void the_queue_follows_tasks(void) {
  omp_interop_t first = omp_interop_none, second = omp_interop_none;
  int value = 0, unrelated = 0;
#pragma omp interop init(targetsync : first)
  hsa_signal_t start = new_signal();
  add_work(first, start);
#pragma omp interop use(first) nowait depend(out : value)
#pragma omp target map(value, ran_on_device) nowait depend(inout : value)
  value = 1, MARK_DEVICE();
#pragma omp interop init(targetsync : second) nowait depend(in : value)
  hsa_signal_t end = add_work(second, (hsa_signal_t){0});
  for (int i = 0; i < 20; i++) {
#pragma omp interop use(second) nowait depend(in : unrelated)
  }
  linger();
  CHECK(!has_ended(end));
  release(start);
  while (!has_ended(end))
    usleep(100);
  CHECK(__atomic_load_n(&value, __ATOMIC_RELAXED) == 1);
#pragma omp interop destroy(first) destroy(second)
#pragma omp taskwait
}

// For libomp without helper threads, where nobody runs the construct's task while these two spin.
static void nothing_waits_for_an_idle_task(void) {
  omp_interop_t object = omp_interop_none;
  atomic_int is_done = 0;
#pragma omp interop init(targetsync : object)
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) {
#pragma omp interop use(object) nowait
    hsa_signal_t end = add_work(object, (hsa_signal_t){0});
    while (!has_ended(end))
      usleep(100);
    is_done = 1;
  } else {
    while (!is_done)
      usleep(100);
  }
#pragma omp interop destroy(object)
  mark_device();
}

// More constructs than a queue of the usual size has room for.
static void many_constructs_wait_for_this_thread(void) {
  omp_interop_t object = omp_interop_none;
  int value = 0;
#pragma omp interop init(targetsync : object)
#pragma omp parallel num_threads(2)
#pragma omp single
  {
    omp_event_handle_t event;
#pragma omp task detach(event) depend(out : value)
    value = 1;
    for (int i = 0; i < 600; i++) {
#pragma omp interop use(object) nowait depend(in : value)
    }
    omp_fulfill_event(event);
#pragma omp taskwait
  }
#pragma omp interop destroy(object)
  mark_device();
}

static void *make_an_object(void *unused) {
  omp_interop_t object = omp_interop_none;
#pragma omp interop init(targetsync : object)
  CHECK(object != omp_interop_none);
#pragma omp interop destroy(object)
  return NULL;
}

// The constructor of ../ompt/constructor.c calls this, with the loader's lock held.
void in_constructor(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, make_an_object, NULL);
  pthread_join(thread, NULL);
}

static void a_constructor_may_wait_for_it(void) {
  mark_device();
  CHECK(dlopen(operand, RTLD_NOW));
}

MAIN(SCENARIO(properties), SCENARIO(use_waits_for_the_queue), SCENARIO(tasks_follow_the_queue),
     SCENARIO(the_queue_follows_tasks), SCENARIO(nothing_waits_for_an_idle_task),
     SCENARIO(many_constructs_wait_for_this_thread), SCENARIO(a_constructor_may_wait_for_it))
