#include "probe.h"

#include <dlfcn.h>

hsa_agent_t cpu, gpus[8];
int gpu_count;

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
  (void)unused;
  hsa_device_type_t type;
  OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  *(type == HSA_DEVICE_TYPE_CPU ? &cpu : &gpus[gpu_count++]) = agent;
  return HSA_STATUS_SUCCESS;
}

/* `data` holds the wanted flags, and receives the pool. */
static hsa_status_t match_pool(hsa_amd_memory_pool_t pool, void *data) {
  uint32_t flags;
  OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
  if (flags != *(uint64_t *)data) return HSA_STATUS_SUCCESS;
  *(uint64_t *)data = pool.handle;
  return HSA_STATUS_INFO_BREAK;
}

hsa_amd_memory_pool_t pool_of(hsa_agent_t agent, uint32_t flags) {
  hsa_amd_memory_pool_t pool = {flags};
  FAILS(INFO_BREAK, hsa_amd_agent_iterate_memory_pools(agent, match_pool, &pool.handle));
  return pool;
}

void *device_memory(hsa_agent_t gpu, size_t size) {
  void *memory;
  hsa_amd_memory_pool_t pool = pool_of(gpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
  OK(hsa_amd_memory_pool_allocate(pool, size, 0, &memory));
  return memory;
}

static void *shared_memory(uint32_t extra_flags, size_t size) {
  void *memory;
  uint32_t flags = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED | extra_flags;
  OK(hsa_amd_memory_pool_allocate(pool_of(cpu, flags), size, 0, &memory));
  OK(hsa_amd_agents_allow_access(gpu_count, gpus, NULL, memory));
  return memset(memory, 0, size);
}

void *host_memory(size_t size) { return shared_memory(0, size); }

hsa_signal_t new_signal(hsa_signal_value_t value) {
  hsa_signal_t signal;
  OK(hsa_signal_create(value, 0, NULL, &signal));
  return signal;
}

static hsa_signal_value_t wait_at_most(hsa_signal_t signal, uint64_t nanoseconds) {
  return hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, nanoseconds,
                                   HSA_WAIT_STATE_BLOCKED);
}

void wait_for(hsa_signal_t signal) { CHECK(wait_at_most(signal, UINT64_MAX) == 0); }

bool stays_pending(hsa_signal_t signal) { return wait_at_most(signal, 30000000) > 0; }

void copy(void *to, const void *from, size_t size) {
  hsa_signal_t done = new_signal(1);
  OK(hsa_amd_memory_async_copy(to, gpus[0], from, gpus[0], size, 0, NULL, done));
  wait_for(done);
  OK(hsa_signal_destroy(done));
}

static void on_queue_error(hsa_status_t status, hsa_queue_t *queue, void *data) {
  (void)queue, (void)data;
  const char *text;
  OK(hsa_status_string(status, &text));
  fprintf(stderr, "queue callback: %.*s\n", (int)strcspn(text, ":"), text);
  exit(0);
}

hsa_queue_t *new_queue(hsa_agent_t gpu) {
  hsa_queue_t *queue;
  OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, on_queue_error, NULL, UINT32_MAX, UINT32_MAX,
                      &queue));
  return queue;
}

void submit(hsa_queue_t *queue, const void *packet) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  while (index >= hsa_queue_load_read_index_scacquire(queue) + queue->size) usleep(50);
  uint32_t first_word, *slot = (uint32_t *)queue->base_address + index % queue->size * 16;
  memcpy(&first_word, packet, 4);
  memcpy(slot + 1, (const char *)packet + 4, 60);
  __atomic_store_n(slot, first_word, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

void submit_barrier(hsa_queue_t *queue, uint16_t header, hsa_signal_t first, hsa_signal_t second,
                    hsa_signal_t completion) {
  submit(queue, &(hsa_barrier_and_packet_t){.header = header,
                                            .dep_signal = {[1] = first, [4] = second},
                                            .completion_signal = completion});
}

void *read_kernels(size_t *size) {
  enum { ROOM = 1 << 20 };
  /* Not an array in the program, whose bytes ROCr would take to be those of its file. */
  static char *image;
  if (!image) image = malloc(ROOM);
  FILE *file = fopen(getenv("PROBE_KERNELS"), "rb");
  CHECK(file && (*size = fread(image, 1, ROOM, file)) < ROOM);
  fclose(file);
  return image;
}

hsa_status_t try_load(hsa_agent_t gpu, const void *image, size_t size, hsa_executable_t *executable) {
  hsa_code_object_reader_t reader;
  OK(hsa_code_object_reader_create_from_memory(image, size, &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR, NULL,
                               executable));
  return hsa_executable_load_agent_code_object(*executable, gpu, reader, NULL, NULL);
}

hsa_executable_t load_kernels(hsa_agent_t gpu) {
  size_t size;
  void *image = read_kernels(&size);
  hsa_executable_t executable;
  OK(try_load(gpu, image, size, &executable));
  OK(hsa_executable_freeze(executable, NULL));
  return executable;
}

hsa_kernel_dispatch_packet_t kernel(const char *name, const void *first, const void *second) {
  static hsa_executable_t executable;
  if (!executable.handle) executable = load_kernels(gpus[0]);
  char descriptor[64];
  snprintf(descriptor, sizeof descriptor, "%s.kd", name);
  hsa_executable_symbol_t symbol;
  OK(hsa_executable_get_symbol_by_name(executable, descriptor, &gpus[0], &symbol));

  const void **arguments = shared_memory(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT, 512);
  arguments[0] = first, arguments[1] = second;
  hsa_kernel_dispatch_packet_t packet = {
      .header = HSA_PACKET_TYPE_KERNEL_DISPATCH | FENCES(SYSTEM, SYSTEM), .setup = 1,
      .workgroup_size_x = 1, .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = 1, .grid_size_y = 1, .grid_size_z = 1,
      .kernarg_address = arguments, .completion_signal = new_signal(1)};
#define ASK(attribute, field) \
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_##attribute, &packet.field))
  ASK(OBJECT, kernel_object);
  ASK(GROUP_SEGMENT_SIZE, group_segment_size);
  ASK(PRIVATE_SEGMENT_SIZE, private_segment_size);
  return packet;
}

void run(hsa_kernel_dispatch_packet_t packet) {
  submit(new_queue(gpus[0]), &packet);
  wait_for(packet.completion_signal);
}

void start(void) {
  if (hsa_init() != HSA_STATUS_SUCCESS) exit(3);
  gpu_count = 0;
  OK(hsa_iterate_agents(note_agent, NULL));
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  char name[128];
  snprintf(name, sizeof name, "case_%s", arguments[1]);
  void (*chosen)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, name);
  CHECK(chosen);
  alarm(60);
  FAILS(ERROR_NOT_INITIALIZED, hsa_iterate_agents(note_agent, NULL));
  start();
  chosen();
  return 0;
}
