// The least that HSA needs for the same operations: no mapping table, no locks, no checks.
// Usage: floor CODE_OBJECT CASE [SIZE]
#include "measure.h"
#include <fcntl.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TRY(call) ((call) == HSA_STATUS_SUCCESS ? (void)0 : (fprintf(stderr, "%s failed\n", #call), exit(1)))

enum { LARGEST_STAGED = (1 << 20) - 1 };

static hsa_agent_t cpu, gpu;
static hsa_queue_t *queue;
static hsa_signal_t copied_in, launched, copied_out;
static uint64_t kernel;
static void *arguments, *staging, *device;
static char *host;
static long size;

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  TRY(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  hsa_agent_t *first = type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu;
  if (!first->handle)
    *first = agent;
  return HSA_STATUS_SUCCESS;
}

struct pool_search {
  uint32_t flag;
  hsa_amd_memory_pool_t pool;
};

static hsa_status_t match_pool(hsa_amd_memory_pool_t pool, void *data) {
  struct pool_search *search = data;
  uint32_t flags = 0;
  hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
  search->pool = pool;
  return flags & search->flag ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static void *allocate(hsa_agent_t owner, uint32_t flag, size_t bytes) {
  struct pool_search search = {flag};
  void *memory;
  hsa_amd_agent_iterate_memory_pools(owner, match_pool, &search);
  TRY(hsa_amd_memory_pool_allocate(search.pool, bytes, 0, &memory));
  TRY(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
  return memory;
}

static void set_up(const char *path) {
  TRY(hsa_init());
  TRY(hsa_iterate_agents(note_agent, NULL));
  TRY(hsa_queue_create(gpu, 512, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
  TRY(hsa_signal_create(0, 0, NULL, &copied_in));
  TRY(hsa_signal_create(0, 0, NULL, &launched));
  TRY(hsa_signal_create(0, 0, NULL, &copied_out));
  arguments = allocate(cpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT, 4096);
  staging = allocate(cpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED, LARGEST_STAGED);
  device = allocate(gpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED, size);
  host = calloc(size, 1);

  int file = open(path, O_RDONLY);
  size_t length = lseek(file, 0, SEEK_END);
  void *image = mmap(NULL, length, PROT_READ, MAP_PRIVATE, file, 0);
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  TRY(hsa_code_object_reader_create_from_memory(image, length, &reader));
  TRY(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR, NULL, &executable));
  TRY(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  TRY(hsa_executable_freeze(executable, NULL));
  TRY(hsa_executable_get_symbol_by_name(executable, "nothing.kd", &gpu, &symbol));
  TRY(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
}

static void wait_for(hsa_signal_t signal) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_ACTIVE))
    ;
}

static void launch(void) {
  hsa_signal_silent_store_relaxed(launched, 1);
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  hsa_kernel_dispatch_packet_t *packet = (hsa_kernel_dispatch_packet_t *)queue->base_address + (index & (queue->size - 1));
  packet->workgroup_size_x = packet->workgroup_size_y = packet->workgroup_size_z = 1;
  packet->grid_size_x = packet->grid_size_y = packet->grid_size_z = 1;
  packet->private_segment_size = packet->group_segment_size = 0;
  packet->kernel_object = kernel;
  packet->kernarg_address = arguments;
  packet->completion_signal = launched;
  // One dimension; a dispatch with system-scope fences.
  __atomic_store_n((uint32_t *)packet, 1 << 16 | 0x1402, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void copy_in(void *source) {
  hsa_signal_silent_store_relaxed(copied_in, 1);
  TRY(hsa_amd_memory_async_copy(device, gpu, source, cpu, size, 0, NULL, copied_in));
  wait_for(copied_in);
}

static void copy_out(void *destination) {
  hsa_signal_silent_store_relaxed(copied_out, 1);
  TRY(hsa_amd_memory_async_copy(destination, cpu, device, gpu, size, 1, &launched, copied_out));
  wait_for(copied_out);
}

static void empty(long count) {
  for (; count--; wait_for(launched))
    launch();
}

static void map_tofrom(long count) {
  while (count--) {
    void *pinned = staging;
    if (size > LARGEST_STAGED)
      TRY(hsa_amd_memory_lock(host, size, NULL, 0, &pinned));
    else
      memcpy(staging, host, size);
    copy_in(pinned);
    launch();
    copy_out(pinned);
    if (size > LARGEST_STAGED)
      TRY(hsa_amd_memory_unlock(host));
    else
      memcpy(host, staging, size);
  }
}

static void update_to(long count) {
  while (count--)
    copy_in(memcpy(staging, host, size));
}

static void update_from(long count) {
  for (; count--; memcpy(host, staging, size))
    copy_out(staging);
}

int main(int argc, char **argv) {
  if (argc < 3)
    return 2;
#ifdef WITH_LIBOMP
  // Any libomptarget has to ask this, which starts libomp.
  int omp_get_default_device(void);
  omp_get_default_device();
#endif
  size = argc > 3 ? atol(argv[3]) : 8;
  set_up(argv[1]);
  if (!strcmp(argv[2], "once"))
    map_tofrom(1);
  else if (!measure_basic(argv[2], (struct basic_operations){empty, map_tofrom, update_to, update_from}))
    puts("- - - -");
  return 0;
}
