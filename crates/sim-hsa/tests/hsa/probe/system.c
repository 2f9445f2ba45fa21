/* Agents, settings, counters, and the life of the runtime. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "probe.h"

static hsa_status_t print_isa(hsa_isa_t isa, void *unused) {
  (void)unused;
  uint32_t length;
  OK(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME_LENGTH, &length));
  char name[length];
  OK(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name));
  printf("  %s\n", name);
  return HSA_STATUS_SUCCESS;
}

CASE(list_gpus) {
  for (int i = 0; i < gpu_count; i++) {
    char name[64], product[64], uuid[21];
    uint32_t units, wave_size;
    size_t bytes;
    OK(hsa_agent_get_info(gpus[i], HSA_AGENT_INFO_NAME, name));
    OK(hsa_agent_get_info(gpus[i], (int)HSA_AMD_AGENT_INFO_PRODUCT_NAME, product));
    OK(hsa_agent_get_info(gpus[i], (int)HSA_AMD_AGENT_INFO_UUID, uuid));
    OK(hsa_agent_get_info(gpus[i], (int)HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, &units));
    OK(hsa_agent_get_info(gpus[i], HSA_AGENT_INFO_WAVEFRONT_SIZE, &wave_size));
    OK(hsa_amd_memory_pool_get_info(pool_of(gpus[i], 4), HSA_AMD_MEMORY_POOL_INFO_SIZE, &bytes));
    printf("%s %s, %s, %u units, wave%u, %zu bytes\n", uuid, name, product, units, wave_size, bytes);
    OK(hsa_agent_iterate_isas(gpus[i], print_isa, NULL));
  }
}

/* With an MI300A and then an MI300X. */
CASE(an_apu_says_so_and_shares_its_memory) {
  enum { MEMORY_PROPERTIES = 0xA114, IS_APU_BIT = 1, XGMI = 4 };
  for (int i = 0; i < 2; i++) {
    bool is_apu = i == 0;
    uint8_t properties[8];
    uint32_t chip;
    hsa_amd_memory_pool_access_t access;
    hsa_amd_memory_pool_link_info_t link;
    OK(hsa_agent_get_info(gpus[i], (int)MEMORY_PROPERTIES, properties));
    OK(hsa_agent_get_info(gpus[i], (int)HSA_AMD_AGENT_INFO_CHIP_ID, &chip));
    OK(hsa_amd_agent_memory_pool_get_info(cpu, pool_of(gpus[i], 4), HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access));
    OK(hsa_amd_agent_memory_pool_get_info(gpus[i], pool_of(cpu, 2), HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, &link));
    CHECK(properties[0] == is_apu << IS_APU_BIT);
    CHECK((chip % 2 == 0) == is_apu);
    CHECK((access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED) == is_apu);
    CHECK(((int)link.link_type == XGMI) == is_apu);
  }
  int *device = device_memory(gpus[0], 8), *host = host_memory(8);
  OK(hsa_amd_agents_allow_access(1, &cpu, NULL, device));
  *device = 42;
  copy(host, device, sizeof *host);
  CHECK(*host == 42);
}

CASE(attributes_have_the_headers_sizes) {
  const struct { int attribute; size_t size; } sizes[] = {
      {HSA_AGENT_INFO_NAME, 64},
      {HSA_AGENT_INFO_FAST_F16_OPERATION, sizeof(bool)},
      {HSA_AGENT_INFO_WORKGROUP_MAX_DIM, 3 * sizeof(uint16_t)},
      {HSA_AGENT_INFO_GRID_MAX_DIM, sizeof(hsa_dim3_t)},
      {HSA_AGENT_INFO_CACHE_SIZE, 4 * sizeof(uint32_t)},
      {HSA_AGENT_INFO_ISA, sizeof(hsa_isa_t)},
      {HSA_AGENT_INFO_PROFILE, sizeof(hsa_profile_t)},
      {HSA_AGENT_INFO_VERSION_MINOR, sizeof(uint16_t)},
      {HSA_AGENT_INFO_EXTENSIONS, 128},
      {HSA_AMD_AGENT_INFO_UUID, 21},
      {HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES, sizeof(bool)},
      {HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU, sizeof(uint32_t)},
  };
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    unsigned char value[256];
    memset(value, 0x55, sizeof value);
    OK(hsa_agent_get_info(gpus[0], sizes[i].attribute, value));
    CHECK(value[sizes[i].size - 1] != 0x55 && value[sizes[i].size] == 0x55);
  }
}

CASE(bad_arguments_get_rocrs_statuses) {
  uint64_t value;
  void *memory;
  hsa_queue_t *queue;
  hsa_signal_t signal;
  hsa_amd_memory_pool_t pool = pool_of(gpus[0], 4);
  FAILS(ERROR_INVALID_AGENT, hsa_agent_get_info((hsa_agent_t){pool.handle}, 0, &value));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_agent_get_info(cpu, 0x7777, &value));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_agent_get_info(cpu, HSA_AGENT_INFO_NODE, NULL));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_iterate_agents(NULL, NULL));
  FAILS(ERROR_INVALID_ISA, hsa_isa_get_info_alt((hsa_isa_t){1}, 0, &value));
  FAILS(ERROR_INVALID_MEMORY_POOL, hsa_amd_memory_pool_allocate((hsa_amd_memory_pool_t){0}, 1, 0, &memory));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_amd_memory_pool_allocate(pool, 0, 0, &memory));
  FAILS(ERROR_INVALID_ALLOCATION, hsa_amd_memory_pool_allocate(pool, SIZE_MAX, 0, &memory));
  FAILS(ERROR_INVALID_ALLOCATION, hsa_amd_memory_pool_allocate(pool_of(gpus[0], 0), 1, 0, &memory));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_amd_memory_lock(&value, 8, gpus, 0, &memory));
  FAILS(ERROR_INVALID_MEMORY_POOL, hsa_amd_memory_lock_to_pool(&value, 8, NULL, 0, pool, 0, &memory));
  FAILS(ERROR_INVALID_ALLOCATION, hsa_amd_memory_fill(&value, 0, 1));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_queue_create(gpus[0], 100, 0, NULL, NULL, 0, 0, &queue));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_queue_create(gpus[0], 32, 0, NULL, NULL, 0, 0, &queue));
  FAILS(ERROR_OUT_OF_RESOURCES, hsa_queue_create(gpus[0], 1 << 18, 0, NULL, NULL, 0, 0, &queue));
  FAILS(ERROR, hsa_queue_create(cpu, 64, 0, NULL, NULL, 0, 0, &queue));
  FAILS(ERROR_INVALID_QUEUE, hsa_queue_destroy((hsa_queue_t *)&value));
  FAILS(ERROR_INVALID_ARGUMENT, hsa_signal_create(0, 2, (hsa_agent_t[]){cpu, cpu}, &signal));
  FAILS(ERROR_INVALID_SIGNAL, hsa_signal_destroy((hsa_signal_t){(uint64_t)&value}));
}

/* ROCr reads through these handles. */
CASE(dead_handles_are_refused) {
  hsa_signal_t signal = new_signal(0);
  OK(hsa_signal_destroy(signal));
  FAILS(ERROR_INVALID_SIGNAL, hsa_signal_destroy(signal));
  FAILS(ERROR_INVALID_EXECUTABLE, hsa_executable_freeze((hsa_executable_t){5}, NULL));
}

CASE(init_is_counted) {
  uint16_t version;
  OK(hsa_init());
  OK(hsa_shut_down());
  OK(hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version));
  OK(hsa_shut_down());
  FAILS(ERROR_NOT_INITIALIZED, hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version));
  FAILS(ERROR_NOT_INITIALIZED, hsa_shut_down());
  start();
  copy(device_memory(gpus[0], 8), host_memory(8), 8);
}

CASE(handles_end_with_the_runtime) {
  hsa_agent_t agent = gpus[0];
  hsa_amd_memory_pool_t pool = pool_of(agent, 4);
  OK(hsa_shut_down());
  start();
  FAILS(ERROR_INVALID_AGENT, hsa_agent_get_info(agent, HSA_AGENT_INFO_NODE, &(uint32_t){0}));
  FAILS(ERROR_INVALID_MEMORY_POOL, hsa_amd_memory_pool_allocate(pool, 1, 0, &(void *){0}));
}

static int child_status(void (*body)(void)) {
  int status;
  if (fork() == 0) body(), _exit(0);
  CHECK(wait(&status) > 0);
  return status;
}

static void start_and_copy(void) {
  start();
  copy(device_memory(gpus[0], 8), host_memory(8), 8);
}

CASE(a_child_forked_after_shut_down_starts_afresh) {
  copy(device_memory(gpus[0], 8), host_memory(8), 8);
  OK(hsa_shut_down());
  CHECK(child_status(start_and_copy) == 0);
}

static void fail_to_start(void) { FAILS(ERROR, hsa_init()); }

CASE(use_after_fork) { CHECK(child_status(fail_to_start) == 0); }

static void shut_down(void) { OK(hsa_shut_down()); }

/* The probe starts HSA before any case, so the handler is registered by a constructor. */
__attribute__((constructor)) static void register_fork_handler(int count, char **arguments) {
  if (count == 2 && strcmp(arguments[1], "shut_down_in_an_early_fork_handler") == 0)
    pthread_atfork(shut_down, NULL, NULL);
}

CASE(shut_down_in_an_early_fork_handler) { child_status(start_and_copy); }

CASE(a_late_fork_handler_may_shut_down) {
  pthread_atfork(shut_down, start, NULL);
  CHECK(child_status(start_and_copy) == 0);
  copy(device_memory(gpus[0], 8), host_memory(8), 8);
}

CASE(counters_are_live) {
  void *device = device_memory(gpus[0], 24), *host = host_memory(24);
  uint64_t calls = omprtl_sim_counter("hsa_calls");
  copy(device, host, 24);
  CHECK(omprtl_sim_counter("hsa_calls") == calls + 4);
  CHECK(omprtl_sim_counter("hsa_amd_memory_async_copy") == 1);
  CHECK(omprtl_sim_counter("copies") == 1 && omprtl_sim_counter("copied_bytes") == 24);
  CHECK(omprtl_sim_counter("live_allocations") == 2 && omprtl_sim_counter("live_signals") == 0);
  OK(hsa_amd_memory_pool_free(device));
  CHECK(omprtl_sim_counter("live_allocations") == 1);
  run(kernel("store", host, 0));
  CHECK(omprtl_sim_counter("dispatches") == 1 && omprtl_sim_counter("device0_dispatches") == 1);
  CHECK(omprtl_sim_counter("no such counter") == UINT64_MAX);
}

/* A thread that did not block the signal would be killed by it. */
CASE(the_gpus_threads_take_no_signals) {
  sigset_t wanted;
  int taken;
  run(kernel("store", host_memory(4), 0));
  sigemptyset(&wanted), sigaddset(&wanted, SIGUSR1);
  CHECK(pthread_sigmask(SIG_BLOCK, &wanted, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
  usleep(20000);
  CHECK(sigwait(&wanted, &taken) == 0 && taken == SIGUSR1);
}

CASE(create_four_signals) {
  for (int i = 0; i < 4; i++) printf("%#x ", hsa_signal_create(0, 0, NULL, &(hsa_signal_t){0}));
}
