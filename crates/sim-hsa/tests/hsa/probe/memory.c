/* Pools, locks, copies and the loader. */
#include <sys/resource.h>

#include "probe.h"

static hsa_amd_pointer_info_t info_of(const void *pointer) {
  hsa_amd_pointer_info_t info = {.size = sizeof info};
  OK(hsa_amd_pointer_info(pointer, &info, NULL, NULL, NULL));
  return info;
}

CASE(buffers_past_4_gib_are_committed_lazily) {
  size_t size = (size_t)9 << 30;
  char *device = device_memory(gpus[0], size);
  int *host = host_memory(8);
  OK(hsa_amd_memory_fill(device + size - 4, 77, 1));
  OK(hsa_amd_memory_fill(device + (uint32_t)(size - 4), 11, 1));
  copy(host, device + size - 4, 4);
  struct rusage usage;
  CHECK(*host == 77 && getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 256 << 10);
}

CASE(a_full_pool_recovers) {
  void *first = device_memory(gpus[0], 700 << 10), *second;
  FAILS(ERROR_OUT_OF_RESOURCES, hsa_amd_memory_pool_allocate(pool_of(gpus[0], 4), 700 << 10, 0, &second));
  OK(hsa_amd_memory_pool_free(first));
  device_memory(gpus[0], 1 << 20);
}

CASE(pointer_info_describes_allocations) {
  char *device = device_memory(gpus[0], 100);
  hsa_amd_pointer_info_t info = info_of(device + 99);
  CHECK(info.type == HSA_EXT_POINTER_TYPE_HSA && info.agentBaseAddress == device);
  CHECK(info.sizeInBytes == 100 && info.agentOwner.handle == gpus[0].handle);
  CHECK(info.global_flags == HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
  CHECK(info_of(device + 100).type == HSA_EXT_POINTER_TYPE_UNKNOWN);
  CHECK(info_of(&info).type == HSA_EXT_POINTER_TYPE_UNKNOWN);

  uint32_t count;
  hsa_agent_t *agents;
  info = (hsa_amd_pointer_info_t){.size = 16, .sizeInBytes = 5};
  OK(hsa_amd_pointer_info(device, &info, malloc, &count, &agents));
  CHECK(info.sizeInBytes == 5 && count == 1 && agents[0].handle == gpus[0].handle);
}

static hsa_status_t find_kernarg_region(hsa_region_t region, void *found) {
  uint32_t flags;
  OK(hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags));
  *(hsa_region_t *)found = region;
  return flags & HSA_REGION_GLOBAL_FLAG_KERNARG ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

CASE(host_regions_are_open_to_gpus) {
  hsa_region_t region;
  int **arguments, *result = host_memory(4);
  FAILS(INFO_BREAK, hsa_agent_iterate_regions(gpus[0], find_kernarg_region, &region));
  OK(hsa_memory_allocate(region, 16, (void **)&arguments));
  arguments[0] = result, arguments[1] = (int *)8;
  hsa_kernel_dispatch_packet_t packet = kernel("store", NULL, NULL);
  packet.kernarg_address = arguments;
  run(packet);
  CHECK(*result == 8);
  OK(hsa_memory_free(arguments));
}

CASE(locks_nest) {
  static int numbers[3000] = {[1] = 5, [2999] = 6};
  int *view, *inner, *device = device_memory(gpus[0], sizeof numbers);
  OK(hsa_amd_memory_lock(numbers, sizeof numbers, NULL, 0, (void **)&view));
  OK(hsa_amd_memory_lock_to_pool(numbers, 8, gpus, 1, pool_of(cpu, 2), 0, (void **)&inner));
  OK(hsa_amd_memory_unlock(numbers));
  hsa_amd_pointer_info_t info = info_of(&numbers[2999]);
  CHECK(info.type == HSA_EXT_POINTER_TYPE_LOCKED);
  CHECK(info.hostBaseAddress == numbers && info.agentBaseAddress == view);
  copy(device, view, sizeof numbers);
  copy(view, device + 2999, 4);
  CHECK(numbers[0] == 6 && numbers[1] == 5);
  OK(hsa_amd_memory_unlock(numbers));
  CHECK(info_of(numbers).type == HSA_EXT_POINTER_TYPE_UNKNOWN);
}

CASE(blocking_copies_take_any_host_memory) {
  char text[6], *device = device_memory(gpus[0], 6);
  OK(hsa_memory_copy(device, "hello", 6));
  OK(hsa_memory_copy(text, device, 6));
  CHECK(strcmp(text, "hello") == 0);
}

CASE(rectangles) {
  char *host = host_memory(64), *device = device_memory(gpus[0], 48);
  strcpy(host, "abc.def.ghi.jkl.");
  OK(hsa_amd_memory_fill(device, 0x2d2d2d2d, 12));
  hsa_signal_t done = new_signal(1);
  hsa_pitched_ptr_t to = {device, 8, 24}, from = {host, 4, 8}, misaligned = {device + 1, 8, 24};
  hsa_dim3_t origin = {0}, offset = {2, 1, 0}, range = {3, 2, 2}, too_wide = {5, 2, 2};
#define COPY(to, range) \
  hsa_amd_memory_async_copy_rect(&to, &offset, &from, &origin, &range, gpus[0], hsaHostToDevice, 0, NULL, done)
  if (getenv("HSA_ENABLE_SDMA")) {
    FAILS(ERROR_OUT_OF_RESOURCES, COPY(to, range));
    return;
  }
  FAILS(ERROR_INVALID_ARGUMENT, COPY(misaligned, range));
  FAILS(ERROR_INVALID_ARGUMENT, COPY(to, too_wide));
  OK(COPY(to, range));
  wait_for(done);
  CHECK(omprtl_sim_counter("copies") == 1 && omprtl_sim_counter("copied_bytes") == 12);
  copy(host, device, 48);
  CHECK(strcmp(host, "----------abc-----def-------------ghi-----jkl---") == 0);
}

CASE(peers_copy_once_allowed) {
  int *first = device_memory(gpus[0], 4), *second = device_memory(gpus[1], 4), value = 0;
  OK(hsa_amd_memory_fill(second, 9, 1));
  OK(hsa_amd_agents_allow_access(2, gpus, NULL, second));
  copy(first, second, 4);
  OK(hsa_memory_copy(&value, first, 4));
  CHECK(value == 9);
}

CASE(xnack_reaches_ordinary_memory) {
  static const int constant = 41;
  int on_stack = 0;
  run(kernel("move", &on_stack, &constant));
  CHECK(on_stack == 42);
}

static void *address_of(hsa_executable_t executable, const char *name) {
  hsa_executable_symbol_t symbol;
  void *address;
  OK(hsa_executable_get_symbol_by_name(executable, name, &gpus[0], &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, &address));
  return address;
}

/* Every symbol that iteration visits is also found by its name. */
static hsa_status_t find_again(hsa_executable_t executable, hsa_executable_symbol_t symbol, void *count) {
  char name[128] = "";
  hsa_executable_symbol_t found;
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, name));
  OK(hsa_executable_get_symbol_by_name(executable, name, &gpus[0], &found));
  *(int *)count += found.handle == symbol.handle;
  return HSA_STATUS_SUCCESS;
}

CASE(images_are_relocated_and_fresh) {
  for (int round = 0; round < 2; round++) {
    size_t size;
    void *image = read_kernels(&size);
    hsa_code_object_t code_object;
    hsa_executable_t executable;
    OK(hsa_code_object_deserialize(image, size, NULL, &code_object));
    memset(image, 0, size);
    OK(hsa_executable_create(HSA_PROFILE_FULL, HSA_EXECUTABLE_STATE_UNFROZEN, NULL, &executable));
    OK(hsa_executable_load_code_object(executable, gpus[0], code_object, NULL));
    CHECK(address_of(executable, "table") == NULL);
    OK(hsa_executable_freeze(executable, NULL));
    FAILS(ERROR_FROZEN_EXECUTABLE, hsa_executable_load_code_object(executable, gpus[0], code_object, NULL));

    int *pointer, *zeroed = address_of(executable, "zeroed"), value = -1, count = 0;
    OK(hsa_memory_copy(&pointer, address_of(executable, "last_entry"), sizeof pointer));
    CHECK(pointer == (int *)address_of(executable, "table") + 2);
    OK(hsa_memory_copy(&value, zeroed + 4999, 4));
    CHECK(value == 0);
    OK(hsa_amd_memory_fill(zeroed, 1, 5000));

    hsa_executable_symbol_t symbol;
    OK(hsa_executable_iterate_symbols(executable, find_again, &count));
    CHECK(count == 15);
    FAILS(ERROR_INVALID_SYMBOL_NAME, hsa_executable_get_symbol_by_name(executable, "store", gpus, &symbol));
    FAILS(ERROR_INVALID_SYMBOL_NAME, hsa_executable_get_symbol_by_name(executable, "table", NULL, &symbol));
    OK(hsa_executable_destroy(executable));
    OK(hsa_code_object_destroy(code_object));
  }
}

CASE(load_image) {
  size_t size;
  void *image = read_kernels(&size);
  hsa_executable_t executable;
  FAILS(ERROR_INCOMPATIBLE_ARGUMENTS, try_load(gpus[0], image, size, &executable));
}

CASE(load_truncated_images) {
  size_t size;
  void *image = read_kernels(&size);
  hsa_executable_t executable;
  for (size_t kept = 1; kept < size; kept += 97)
    FAILS(ERROR_INVALID_CODE_OBJECT, try_load(gpus[0], image, kept, &executable));
}
