/* Cases of the HSA probe about the simulated driver itself, under AMD's ROCr. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "probe.h"

#define counter omprtl_sim_counter

static hsa_amd_memory_pool_access_t access_of(hsa_agent_t agent, hsa_amd_memory_pool_t pool) {
  hsa_amd_memory_pool_access_t access;
  OK(hsa_amd_agent_memory_pool_get_info(agent, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access));
  return access;
}

CASE(a_small_bar_hides_device_memory) {
  CHECK(access_of(cpu, pool_of(gpus[0], 4)) == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED);
  CHECK(access_of(gpus[1], pool_of(gpus[0], 4)) == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED);
  CHECK(hsa_amd_agents_allow_access(2, gpus, NULL, device_memory(gpus[0], 8)) != HSA_STATUS_SUCCESS);
}

CASE(a_large_bar_shows_device_memory) {
  int *device = device_memory(gpus[0], 8);
  OK(hsa_amd_agents_allow_access(1, &cpu, NULL, device));
  device[0] = 41;
  run(kernel("move", device + 1, device));
  CHECK(device[1] == 42);
}

static hsa_status_t print_distances(hsa_agent_t agent, void *unused) {
  (void)unused;
  hsa_device_type_t type;
  OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  for (int i = 0; type == HSA_DEVICE_TYPE_CPU && i < gpu_count; i++) {
    hsa_amd_memory_pool_link_info_t link;
    OK(hsa_amd_agent_memory_pool_get_info(gpus[i], pool_of(agent, 2), HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, &link));
    printf("%u ", link.numa_distance);
  }
  return HSA_STATUS_SUCCESS;
}

CASE(numa_distances) { OK(hsa_iterate_agents(print_distances, NULL)); }

CASE(copies_use_the_engine_that_was_asked_for) {
  int *host = host_memory(8), *device = device_memory(gpus[0], 8);
  hsa_signal_t done = new_signal(1);
  host[0] = 5;
  OK(hsa_amd_memory_async_copy(device, gpus[0], host, cpu, 4, 0, NULL, done));
  wait_for(done);
  CHECK((counter("sdma_packets") == 0) == (getenv("HSA_ENABLE_SDMA") != NULL));
  uint64_t blits = counter("blit_dispatches");
  OK(hsa_amd_memory_fill(device + 1, 6, 1));
  CHECK(counter("blit_dispatches") == blits + 1 && counter("dispatches") == 0);
  host[0] = 0;
  copy(host, device, 8);
  CHECK(host[0] == 5 && host[1] == 6);
}

CASE(the_copy_ring_wraps) {
  int *host = host_memory(8), *device = device_memory(gpus[0], 4);
  hsa_signal_t done = new_signal(1);
  /* Each copy takes about 100 bytes of a ring that has 1 MiB in ROCm 5.2, and 8 MiB later. */
  for (int round = 1; round <= 100; round++) {
    host[0] = round;
    hsa_signal_store_relaxed(done, 1000);
    for (int i = 0; i < 1000; i++) OK(hsa_amd_memory_async_copy(device, gpus[0], host, cpu, 4, 0, NULL, done));
    wait_for(done);
  }
  copy(host + 1, device, 4);
  CHECK(host[1] == 100 && counter("copies") == 100001);
}

CASE(a_lock_ends_with_its_unlock) {
  static int numbers[2] = {41};
  int *view;
  hsa_queue_t *queue = new_queue(gpus[0]);
  OK(hsa_amd_memory_lock(numbers, sizeof numbers, NULL, 0, (void **)&view));
  hsa_kernel_dispatch_packet_t packet = kernel("move", view + 1, view);
  run(packet);
  CHECK(view != numbers && numbers[1] == 42);
  OK(hsa_amd_memory_unlock(numbers));
  submit(queue, &packet);
  pause();
}

static uint32_t coherence_of(void *address, size_t size) {
  hsa_amd_svm_attribute_pair_t flag = {HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, 0};
  OK(hsa_amd_svm_attributes_get(address, size, &flag, 1));
  return flag.value;
}

CASE(shared_ranges_keep_their_attributes) {
  char *pages = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  hsa_amd_svm_attribute_pair_t open = {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE, gpus[0].handle},
                               coarse = {HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED};
  OK(hsa_amd_svm_attributes_set(pages, 2 * 4096, &open, 1));
  OK(hsa_amd_svm_attributes_set(pages + 4096, 4096, &coarse, 1));
  CHECK(coherence_of(pages, 4096) == HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED);
  CHECK(coherence_of(pages + 4096, 4096) == HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED);
  CHECK(coherence_of(pages, 2 * 4096) == HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE);
  run(kernel("store", pages + 4094, (void *)0x01010101));
  CHECK(pages[4095] == 1 && pages[4096] == 1);
  hsa_kernel_dispatch_packet_t beyond = kernel("store", pages + 2 * 4096, NULL);
  puts("the open pages were written");
  fflush(stdout);
  run(beyond);
}

static void run_with_stack(hsa_queue_t *queue, uint32_t bytes, uint32_t threads) {
  hsa_kernel_dispatch_packet_t packet = kernel("write_stack", NULL, NULL);
  packet.private_segment_size = bytes, packet.workgroup_size_x = 64, packet.grid_size_x = threads;
  submit(queue, &packet);
  wait_for(packet.completion_signal);
}

CASE(scratch_is_requested_as_on_a_card) {
  hsa_queue_t *queue = new_queue(gpus[0]);
  run_with_stack(queue, 128, 64);
  run_with_stack(queue, 128, 64);
  run_with_stack(queue, 96, 64);
  CHECK(counter("scratch_requests") == 1);
  /* ROCr lends so much only for one dispatch. */
  run_with_stack(queue, 16 << 10, 64);
  run_with_stack(queue, 16 << 10, 64);
  CHECK(counter("scratch_requests") == 3);
}

CASE(scratch_runs_out) {
  hsa_queue_t *queue = new_queue(gpus[0]);
  run(kernel("store", host_memory(4), NULL));
  void *block;
  while (hsa_amd_memory_pool_allocate(pool_of(gpus[0], 4), 2 << 20, 0, &block) == HSA_STATUS_SUCCESS) {}
  run_with_stack(queue, 100 << 10, 64);
}

CASE(signals_outnumber_events) {
  hsa_queue_t *queue = new_queue(gpus[0]);
  hsa_signal_t last;
  for (int i = 0; i < 5000; i++) last = new_signal(1);
  CHECK(counter("live_events") >= 4095 && counter("live_events") < 4200);
  /* ROCr polls a signal that got no event. */
  submit_barrier(queue, HSA_PACKET_TYPE_BARRIER_AND, (hsa_signal_t){0}, (hsa_signal_t){0}, last);
  wait_for(last);
}

static long context_switches(void) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
  return usage.ru_nvcsw;
}

CASE(an_idle_driver_rarely_wakes) {
  int *host = host_memory(4);
  hsa_queue_t *queue = new_queue(gpus[0]);
  run(kernel("store", host, NULL));
  usleep(200000);
  long before = context_switches();
  usleep(500000);
  CHECK(context_switches() - before < 50);
  /* A doorbell is still noticed, with no call of the driver to draw attention to it. */
  hsa_kernel_dispatch_packet_t packet = kernel("store", host, (void *)3);
  usleep(200000);
  submit(queue, &packet);
  while (hsa_signal_load_scacquire(packet.completion_signal) != 0) usleep(1000);
  CHECK(*host == 3);
}

CASE(a_blocked_wait_sleeps_in_the_driver) {
  hsa_signal_t never = new_signal(1);
  uint64_t before = counter("waits");
  CHECK(stays_pending(never) && counter("waits") > before);
}

/* A barrier on a value, as HIP sends it. */
CASE(barriers_wait_for_a_masked_value) {
  hsa_signal_t watched = new_signal(0x10), done = new_signal(1);
  submit(new_queue(gpus[0]), (uint64_t[8]){2 << 16, watched.handle, 3, 0xf, HSA_SIGNAL_CONDITION_GTE, 0, 0, done.handle});
  CHECK(stays_pending(done));
  hsa_signal_store_screlease(watched, 0x14);
  wait_for(done);
}

CASE(unknown_vendor_packet) {
  submit(new_queue(gpus[0]), (uint64_t[8]){9 << 16});
  pause();
}

CASE(unknown_ioctls) {
  int kfd = open("/dev/kfd", O_RDWR);
  uint64_t argument[8] = {0};
  CHECK(ioctl(kfd, _IOWR('K', 0x7e, argument), argument) == -1 && errno == ENOTTY);
  CHECK(ioctl(kfd, _IOWR('K', 0x1f, argument), argument) == -1 && counter("errors") == 2);
}

CASE(unknown_sdma_packet) {
  uint32_t *ring = host_memory(4096);
  struct {
    uint64_t ring, write_pointer, read_pointer, doorbell;
    uint32_t ring_bytes, gpu_id, type, rest[11];
  } queue = {(uint64_t)ring, (uint64_t)host_memory(8), (uint64_t)host_memory(8), 0, 4096, 0, 1, {100}};
  FILE *id = fopen("/sys/devices/virtual/kfd/kfd/topology/nodes/1/gpu_id", "r");
  int kfd = open("/dev/kfd", O_RDWR);
  CHECK(id && fscanf(id, "%u", &queue.gpu_id) == 1 && ioctl(kfd, _IOWR('K', 2, queue), &queue) == 0);
  char *doorbells = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, kfd, queue.doorbell & ~8191ul);
  ring[0] = 0x77;
  __atomic_store_n((uint64_t *)(doorbells + queue.doorbell % 8192), 4, __ATOMIC_RELEASE);
  pause();
}

CASE(a_copy_faults) {
  char *device = device_memory(gpus[0], 8);
  static char ordinary[8];
  OK(hsa_amd_memory_async_copy(device, gpus[0], ordinary, cpu, 8, 0, NULL, new_signal(1)));
  pause();
}

CASE(kernel_uses_freed_memory) {
  hsa_queue_t *queue = new_queue(gpus[0]);
  char *device = device_memory(gpus[0], 8 << 20);
  hsa_kernel_dispatch_packet_t packet = kernel("store", device + 40, NULL);
  OK(hsa_amd_memory_pool_free(device));
  submit(queue, &packet);
  pause();
}

/* The second image is loaded where the first was, if ROCr reuses the address. */
CASE(new_code_replaces_old) {
  int *host = host_memory(8);
  size_t size;
  unsigned char *image = read_kernels(&size);
  for (int round = 1; round <= 3; round++) {
    hsa_executable_t executable;
    hsa_executable_symbol_t symbol;
    hsa_kernel_dispatch_packet_t packet = kernel("store_constant", host, NULL);
    uint32_t old = 0x5eed0000 + round - 1, new = old + 1;
    unsigned char *constant = memmem(image, size, &old, 4);
    CHECK(constant);
    memcpy(constant, &new, 4);
    OK(try_load(gpus[0], image, size, &executable));
    OK(hsa_executable_freeze(executable, NULL));
    OK(hsa_executable_get_symbol_by_name(executable, "store_constant.kd", gpus, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &packet.kernel_object));
    run(packet);
    CHECK((uint32_t)*host == new);
    OK(hsa_executable_destroy(executable));
  }
}

CASE(work_may_be_left_at_shut_down) {
  submit_barrier(new_queue(gpus[0]), HSA_PACKET_TYPE_BARRIER_AND, new_signal(1), (hsa_signal_t){0}, new_signal(1));
  usleep(10000);
  OK(hsa_shut_down());
  usleep(50000);
  start();
  copy(device_memory(gpus[0], 8), host_memory(8), 8);
}

CASE(nothing_appears_under_dev) {
  run(kernel("store", host_memory(4), NULL));
  DIR *shared = opendir("/dev/shm");
  for (struct dirent *entry; shared && (entry = readdir(shared));) CHECK(!strstr(entry->d_name, "hsakmt"));
}
