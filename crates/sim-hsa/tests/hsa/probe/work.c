/* Signals, and the order of packets and copies. */
#include <pthread.h>
#include <time.h>

#include "probe.h"

static const hsa_signal_t none;

CASE(signal_operations) {
  hsa_signal_t signal = new_signal(INT64_C(1) << 40);
  hsa_signal_add_relaxed(signal, 7);
  hsa_signal_subtract_screlease(signal, 1);
  hsa_signal_and_scacquire(signal, 0xff);
  hsa_signal_or_scacq_screl(signal, 0x10);
  hsa_signal_xor_relaxed(signal, 0x3);
  CHECK(hsa_signal_exchange_relaxed(signal, -2) == 0x15);
  CHECK(hsa_signal_cas_relaxed(signal, 0, 9) == -2 && hsa_signal_cas_relaxed(signal, -2, 4) == -2);
  CHECK(hsa_signal_wait_relaxed(signal, HSA_SIGNAL_CONDITION_GTE, 4, UINT64_MAX, 0) == 4);
  CHECK(hsa_signal_wait_relaxed(signal, HSA_SIGNAL_CONDITION_NE, 4, 1000, 1) == 4);
}

static bool count_down(hsa_signal_value_t value, void *calls_left) {
  CHECK(value == 0);
  hsa_signal_t left = *(hsa_signal_t *)calls_left;
  hsa_signal_subtract_screlease(left, 1);
  return hsa_signal_load_relaxed(left) > 0;
}

CASE(handlers_repeat_until_they_decline) {
  static hsa_signal_t calls_left;
  hsa_signal_t watched = new_signal(1);
  calls_left = new_signal(3);
  OK(hsa_amd_signal_async_handler(watched, HSA_SIGNAL_CONDITION_EQ, 0, count_down, &calls_left));
  CHECK(stays_pending(calls_left));
  hsa_signal_store_relaxed(watched, 0);
  wait_for(calls_left);
  usleep(10000);
  CHECK(hsa_signal_load_relaxed(calls_left) == 0);
}

CASE(copies_wait_for_dependencies) {
  int *host = host_memory(8), *device = device_memory(gpus[0], 4);
  hsa_signal_t gate = new_signal(1), arrived = new_signal(1), returned = new_signal(1);
  OK(hsa_amd_memory_async_copy(host + 1, cpu, device, gpus[0], 4, 1, &arrived, returned));
  OK(hsa_amd_memory_async_copy(device, gpus[0], host, cpu, 4, 1, &gate, arrived));
  CHECK(stays_pending(arrived));
  host[0] = 12;
  hsa_signal_store_screlease(gate, 0);
  wait_for(returned);
  CHECK(host[1] == 12);
}

CASE(barrier_packets_hold_the_queue) {
  hsa_queue_t *queue = new_queue(gpus[0]);
  hsa_signal_t a = new_signal(1), b = new_signal(1);
  hsa_signal_t either = new_signal(1), both = new_signal(1), later = new_signal(1);
  submit_barrier(queue, HSA_PACKET_TYPE_BARRIER_OR, a, b, either);
  submit_barrier(queue, HSA_PACKET_TYPE_BARRIER_AND, a, b, both);
  submit_barrier(queue, HSA_PACKET_TYPE_BARRIER_AND, none, none, later);
  CHECK(stays_pending(either));
  hsa_signal_store_screlease(b, 0);
  wait_for(either);
  CHECK(stays_pending(both) && stays_pending(later));
  hsa_signal_store_screlease(a, 0);
  wait_for(later);
  CHECK(hsa_signal_load_relaxed(both) == 0 && hsa_queue_load_read_index_relaxed(queue) == 3);
  OK(hsa_queue_destroy(queue));
}

enum { THREADS = 4, PACKETS_EACH = 300 };
static hsa_signal_t packets_left;

static void *flood(void *queue) {
  for (int i = 0; i < PACKETS_EACH; i++)
    submit_barrier(queue, HSA_PACKET_TYPE_BARRIER_AND, none, none, packets_left);
  return NULL;
}

CASE(threads_share_a_queue_that_wraps) {
  hsa_queue_t *queue = new_queue(gpus[0]);
  pthread_t threads[THREADS];
  packets_left = new_signal(THREADS * PACKETS_EACH);
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, flood, queue));
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
  wait_for(packets_left);
  CHECK(omprtl_sim_counter("barriers") == THREADS * PACKETS_EACH);
}

CASE(work_is_timed) {
  uint64_t before, after;
  hsa_queue_t *queue = new_queue(gpus[0]);
  int *host = host_memory(8);
  hsa_kernel_dispatch_packet_t packet = kernel("store", host, 0);
  hsa_signal_t copied = new_signal(1);
  hsa_amd_profiling_dispatch_time_t launch;
  hsa_amd_profiling_async_copy_time_t transfer;
  OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  OK(hsa_amd_profiling_async_copy_enable(true));
  FAILS(ERROR, hsa_amd_profiling_get_async_copy_time(copied, &transfer));
  OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &before));
  submit(queue, &packet);
  OK(hsa_amd_memory_async_copy(host + 1, cpu, host, cpu, 4, 1, &packet.completion_signal, copied));
  wait_for(copied);
  OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &after));
  OK(hsa_amd_profiling_get_dispatch_time(gpus[0], packet.completion_signal, &launch));
  OK(hsa_amd_profiling_get_async_copy_time(copied, &transfer));
  CHECK(before <= launch.start && launch.start <= launch.end && launch.end <= transfer.start);
  CHECK(transfer.start <= transfer.end && transfer.end <= after);
}

CASE(kernels_compute) {
  int *host = host_memory(4000), *device = device_memory(gpus[0], 4000);
  hsa_kernel_dispatch_packet_t packet = kernel("number_threads", device, (void *)128);
  packet.workgroup_size_x = 128, packet.grid_size_x = 1000;
  run(packet);
  copy(host, device, 4000);
  for (int i = 0; i < 1000; i++) CHECK(host[i] == i);
  run(kernel("read_globals", host, (void *)4000));
  CHECK(*host == 30 && omprtl_sim_counter("wave_instructions") > 0);
}

CASE(instant_mode_runs_no_kernel) {
  int *host = host_memory(4);
  hsa_kernel_dispatch_packet_t packet = kernel("store", host, (void *)7);
  submit(new_queue(gpus[0]), &packet);
  CHECK(hsa_signal_load_relaxed(packet.completion_signal) == 0 && *host == 0);
}

/* Returns once the kernel is spinning on `flags[0]`. */
static hsa_signal_t start_spinning(hsa_queue_t *queue, int *flags) {
  hsa_kernel_dispatch_packet_t packet = kernel("await_flag", flags, flags + 1);
  submit(queue, &packet);
  while (!__atomic_load_n(flags + 1, __ATOMIC_SEQ_CST)) usleep(100);
  return packet.completion_signal;
}

CASE(queues_run_side_by_side) {
  int *flags = host_memory(8);
  hsa_signal_t released = start_spinning(new_queue(gpus[0]), flags);
  run(kernel("store", flags, (void *)1));
  wait_for(released);
}

CASE(destroying_a_queue_ends_its_kernel) {
  int *flags = host_memory(8);
  hsa_queue_t *queue = new_queue(gpus[0]);
  hsa_signal_t never = start_spinning(queue, flags);
  OK(hsa_queue_destroy(queue));
  CHECK(hsa_signal_load_relaxed(never) == 1);
  OK(hsa_signal_destroy(never));
  OK(hsa_amd_memory_pool_free(flags));
}

CASE(free_under_a_kernel) {
  int *flags = host_memory(8);
  start_spinning(new_queue(gpus[0]), flags);
  FAILS(ERROR_RESOURCE_FREE, hsa_amd_memory_pool_free(flags));
}

/* Each of a chain of kernels adds 1 to its predecessor's result. Returns the last result. */
static int run_chain(uint16_t extra_header) {
  enum { LENGTH = 24 };
  int *values = host_memory(4 * (LENGTH + 1));
  hsa_queue_t *queue = new_queue(gpus[0]);
  hsa_signal_t gate = new_signal(1), left = new_signal(LENGTH);
  submit_barrier(queue, HSA_PACKET_TYPE_BARRIER_AND, gate, none, none);
  for (int i = 0; i < LENGTH; i++) {
    hsa_kernel_dispatch_packet_t packet = kernel("move", values + i + 1, values + i);
    packet.header |= extra_header, packet.completion_signal = left;
    submit(queue, &packet);
  }
  hsa_signal_store_screlease(gate, 0);
  wait_for(left);
  return values[LENGTH];
}

CASE(only_the_barrier_bit_keeps_order) { CHECK(run_chain(BARRIER_BIT) == 24 && run_chain(0) < 24); }

CASE(an_idle_simulator_sleeps) {
  int *host = host_memory(4000);
  hsa_kernel_dispatch_packet_t packet = kernel("number_threads", host, (void *)1);
  packet.grid_size_x = 1000;
  run(packet);
  submit_barrier(new_queue(gpus[0]), HSA_PACKET_TYPE_BARRIER_AND, new_signal(1), none, none);
  usleep(50000);
  /* One spinning thread would use all of the wait. */
  clock_t start = clock();
  hsa_signal_wait_relaxed(new_signal(1), HSA_SIGNAL_CONDITION_EQ, 0, 200000000, HSA_WAIT_STATE_ACTIVE);
  CHECK(clock() - start < CLOCKS_PER_SEC / 100);
}
