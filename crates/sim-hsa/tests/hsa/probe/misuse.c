/* What the simulator refuses. The tests hold a snapshot of each case's reports. */
#include "probe.h"

static const hsa_signal_t none;

static hsa_status_t try_copy(void *to, const void *from, size_t size) {
  return hsa_amd_memory_async_copy(to, gpus[0], from, cpu, size, 0, NULL, new_signal(1));
}

CASE(bad_copies) {
  static char ordinary[8], locked[8];
  char *device = device_memory(gpus[0], 16), *host = host_memory(16), *freed = device_memory(gpus[0], 8);
  void *closed, *view;
  OK(hsa_amd_memory_pool_allocate(pool_of(cpu, 2), 8, 0, &closed));
  OK(hsa_amd_memory_lock(locked, 8, NULL, 0, &view));
  void *foreign = device_memory(gpus[1], 8);
  OK(hsa_amd_memory_pool_free(freed));
  const void *sources[] = {ordinary, locked, closed, foreign, freed, host + 9, device + 4};
  for (size_t i = 0; i < sizeof sources / sizeof *sources; i++)
    FAILS(ERROR_INVALID_ARGUMENT, try_copy(device, sources[i], 8));

  hsa_signal_t done = new_signal(1);
  FAILS(ERROR_INVALID_ARGUMENT, hsa_amd_memory_async_copy(device, gpus[0], host, cpu, 8, 0, &done, done));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_amd_memory_async_copy(device, cpu, host, cpu, 8, 0, NULL, done));
  OK(hsa_amd_memory_async_copy(device, gpus[0], host, cpu, 0, 0, NULL, done));
  CHECK(stays_pending(done));
}

CASE(bad_releases) {
  char *device = device_memory(gpus[0], 8), buffer[8];
  void *view;
  hsa_signal_t gate = new_signal(1), done = new_signal(1);
  OK(hsa_amd_memory_lock(buffer, 8, NULL, 0, &view));
  OK(hsa_amd_memory_async_copy(device, gpus[0], view, cpu, 8, 1, &gate, done));
  FAILS(ERROR_RESOURCE_FREE, hsa_amd_memory_pool_free(device));
  FAILS(ERROR_RESOURCE_FREE, hsa_amd_memory_unlock(buffer));
  FAILS(ERROR_RESOURCE_FREE, hsa_signal_destroy(gate));
  FAILS(ERROR_RESOURCE_FREE, hsa_signal_destroy(done));
  hsa_signal_store_screlease(gate, 0);
  wait_for(done);
  OK(hsa_signal_destroy(gate));
  OK(hsa_signal_destroy(done));
  OK(hsa_amd_memory_unlock(buffer));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_amd_memory_unlock(buffer));
  OK(hsa_amd_memory_pool_free(device));
  FAILS(ERROR_INVALID_ALLOCATION, hsa_amd_memory_pool_free(device));
}

CASE(access_lists) {
  char *host = host_memory(8), *device = device_memory(gpus[0], 8);
  FAILS(ERROR, hsa_amd_agents_allow_access(1, &cpu, NULL, device));
  FAILS(ERROR, hsa_amd_agents_allow_access(1, gpus, NULL, host + 1));
  OK(hsa_amd_agents_allow_access(1, &gpus[1], NULL, host));
  FAILS(ERROR_INVALID_ARGUMENT, try_copy(device, host, 8));
}

CASE(default_rounding_mode) {
  FAILS(ERROR_INVALID_ARGUMENT,
        hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                  &(hsa_executable_t){0}));
}

CASE(cpu_reads_device_memory) { printf("%d", ((volatile int *)device_memory(gpus[0], 40))[3]); }

CASE(cpu_reads_null) {
  device_memory(gpus[0], 40);
  int *volatile null = NULL;
  printf("%d", *null);
}

CASE(signal_reset_too_early) {
  hsa_signal_t first = new_signal(0), second = new_signal(1);
  submit_barrier(new_queue(gpus[0]), HSA_PACKET_TYPE_BARRIER_AND, first, second, none);
  hsa_signal_store_relaxed(first, 1);
}

CASE(signal_used_after_destroy) {
  hsa_signal_t signal = new_signal(0);
  OK(hsa_signal_destroy(signal));
  hsa_signal_load_relaxed(signal);
}

CASE(queue_overrun) {
  hsa_queue_t *queue = new_queue(gpus[0]);
  hsa_queue_add_write_index_relaxed(queue, queue->size + 1);
  hsa_signal_store_relaxed(queue->doorbell_signal, queue->size);
}

CASE(missing_acquire) {
  int *device = device_memory(gpus[0], 4), *host = host_memory(4);
  copy(device, host, 4);
  hsa_kernel_dispatch_packet_t packet = kernel("move", host, device);
  packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | FENCES(AGENT, SYSTEM);
  run(packet);
}

CASE(missing_release) {
  int *device = device_memory(gpus[0], 4), *host = host_memory(4);
  hsa_kernel_dispatch_packet_t packet = kernel("store", device, 0);
  packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | FENCES(SYSTEM, AGENT);
  run(packet);
  hsa_signal_t released = new_signal(1);
  submit_barrier(new_queue(gpus[0]), HSA_PACKET_TYPE_BARRIER_AND | FENCES(NONE, SYSTEM), none, none, released);
  wait_for(released);
  copy(host, device, 4);
  fputs("a later packet's release is enough\n", stderr);
  hsa_signal_store_relaxed(packet.completion_signal, 1);
  run(packet);
  copy(host, device, 4);
}

/* A good packet with one thing wrong. */
#define BAD_PACKET(name, change)                                                  \
  CASE(name) {                                                                    \
    hsa_kernel_dispatch_packet_t p = kernel("write_lds", host_memory(4), NULL); \
    change;                                                                       \
    run(p);                                                                       \
  }

BAD_PACKET(packet_type, p.header = HSA_PACKET_TYPE_AGENT_DISPATCH)
BAD_PACKET(packet_reserved_field, p.reserved0 = 1)
BAD_PACKET(packet_signal, p.completion_signal.handle += 8; submit(new_queue(gpus[0]), &p); pause())
BAD_PACKET(packet_kernel_object, p.kernel_object = (uint64_t)&p)
BAD_PACKET(packet_dimensions, p.grid_size_y = 2)
BAD_PACKET(packet_empty_grid, p.grid_size_x = 0)
BAD_PACKET(packet_group_size, p.workgroup_size_x = 1025)
BAD_PACKET(packet_too_much_lds, p.group_segment_size = 65537)
BAD_PACKET(packet_too_little_lds, p.group_segment_size = 0)
BAD_PACKET(packet_too_much_stack, p.private_segment_size = 1 << 20)
BAD_PACKET(packet_kernarg_alignment, p.kernarg_address = (char *)p.kernarg_address + 8)
BAD_PACKET(packet_kernarg_pool, p.kernarg_address = host_memory(512))
BAD_PACKET(packet_kernarg_access, hsa_amd_agents_allow_access(1, &cpu, NULL, p.kernarg_address))

CASE(kernel_traps) { run(kernel("trap", NULL, (void *)1)); }
CASE(kernel_illegal_instruction) { run(kernel("illegal_instruction", NULL, NULL)); }
CASE(kernel_calls_the_host) { run(kernel("call", abort, NULL)); }
CASE(kernel_overruns_lds) { run(kernel("write_lds", NULL, (void *)1000)); }
CASE(kernel_overruns_stack) { run(kernel("write_stack", NULL, (void *)1000)); }
CASE(kernel_null_pointer) { run(kernel("store", (void *)8, NULL)); }
CASE(kernel_host_pointer) { run(kernel("store", &gpu_count, NULL)); }
CASE(kernel_foreign_memory) { run(kernel("store", device_memory(gpus[1], 4), NULL)); }

CASE(kernel_unreleased_barrier) {
  hsa_kernel_dispatch_packet_t packet = kernel("unreleased_barrier", NULL, NULL);
  packet.workgroup_size_x = packet.grid_size_x = 128;
  run(packet);
}

CASE(queue_without_callback) {
  hsa_queue_t *queue;
  hsa_kernel_dispatch_packet_t packet = kernel("trap", NULL, (void *)1);
  OK(hsa_queue_create(gpus[0], 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &queue));
  submit(queue, &packet);
  pause();
}

static hsa_amd_gpu_memory_fault_info_t fault;

static hsa_status_t accept_fault(const hsa_amd_event_t *event, void *heard) {
  CHECK(event->event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT);
  fault = event->memory_fault;
  hsa_signal_store_screlease(*(hsa_signal_t *)heard, 0);
  return HSA_STATUS_SUCCESS;
}

/* Reads or writes 4 bytes of an unwritten allocation of 10, and prints the event that follows. */
static void access_with_handler(long offset, bool write) {
  static hsa_signal_t heard;
  heard = new_signal(1);
  OK(hsa_amd_register_system_event_handler(accept_fault, &heard));
  char *device = device_memory(gpus[0], 10), *host = host_memory(4);
  hsa_kernel_dispatch_packet_t packet =
      write ? kernel("store", device + offset, NULL) : kernel("move", host, device + offset);
  submit(new_queue(gpus[0]), &packet);
  wait_for(heard);
  CHECK(fault.agent.handle == gpus[0].handle && stays_pending(packet.completion_signal));
  fprintf(stderr, "event: offset %td, reasons %u\n", (char *)fault.virtual_address - device, fault.fault_reason_mask);

  hsa_signal_t copied = new_signal(1);
  OK(hsa_amd_memory_async_copy(device, gpus[0], host, cpu, 4, 0, NULL, copied));
  CHECK(stays_pending(copied));
}

CASE(handled_fault_past_the_page) { access_with_handler(4096, false); }
CASE(handled_fault_past_the_end) { access_with_handler(8, true); }
CASE(handled_fault_before_the_start) { access_with_handler(-4, false); }
CASE(handled_fault_never_written) { access_with_handler(4, false); }
