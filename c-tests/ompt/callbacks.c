// A program with a tool inside, which holds the EMI callbacks, or with PLAIN set the plain ones, to
// what docs/ompt.md promises.
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "../runtime/support.h"
#include "tool.h"

enum { DEVICES = 8, MAX_IDS = 1 << 20, MAX_BLOCKS = 4096 };

static atomic_int initialized[DEVICES], loaded[DEVICES], initializations, regions[16], operations[8], submissions;
static atomic_ulong next_id = 1, bytes_moved[8];
static atomic_char seen_ids[MAX_IDS];
static _Thread_local ompt_id_t open_region, open_operation;
static _Thread_local const void *region_caller;
static const void *_Atomic last_caller;
// If it is not 0, every copy to the host must have brought this as its first word.
static int expected_word;

static void check_is_new(ompt_id_t id) { CHECK(id != 0 && id < MAX_IDS && !seen_ids[id]++); }

// The device memory that the tool has been told of.
static struct block { char *start; size_t size; int device; } blocks[MAX_BLOCKS];
static int block_count;
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

static struct block *block_at(char *address, int device) {
  for (struct block *block = blocks; block < blocks + block_count; block++)
    if (block->device == device && address >= block->start && address < block->start + block->size)
      return block;
  return NULL;
}

static void account(ompt_target_data_op_t kind, char *source, int from, char *destination, int to, size_t bytes) {
  operations[kind]++, bytes_moved[kind] += bytes;
  pthread_mutex_lock(&blocks_lock);
  if (kind == ompt_target_data_alloc) {
    CHECK(initialized[to] && !block_at(destination, to));
    blocks[block_count++] = (struct block){destination, bytes, to};
  } else if (kind == ompt_target_data_delete) {
    struct block *block = block_at(source, from);
    CHECK(block && block->start == source);
    if (block)
      *block = blocks[--block_count];
  } else if (kind == ompt_target_data_transfer_to_device) {
    CHECK(block_at(destination + bytes - 1, to) && from == omp_get_initial_device());
  } else if (kind == ompt_target_data_transfer_from_device) {
    CHECK(block_at(source + bytes - 1, from));
  }
  pthread_mutex_unlock(&blocks_lock);
}

static atomic_int is_calling_out, is_in_constructor;

// Does what real tools do, in the callback that the scenario's operand names.
static void call_out(int number, const char *callback) {
  if (!operand || strcmp(operand, callback) != 0 || is_calling_out++)
    return;
  while (getenv("CONSTRUCTOR") && !is_in_constructor)
    usleep(1000);
  CHECK(dlsym(RTLD_DEFAULT, "puts"));
  for (int device = 0; device < 2; device++)
    omp_target_free(omp_target_alloc(8, device), device);
}

static void on_device_initialize(int number, const char *type, ompt_device_t *device, ompt_function_lookup_t lookup,
                                 const char *documentation) {
  CHECK(!lookup("ompt_start_trace") == (strcmp(type, "generic-64bit") == 0));
  usleep(2000); // Other threads must wait for this.
  CHECK(!initialized[number]++);
  call_out(number, "initialize");
  initializations++;
}

static void on_device_finalize(int number) { CHECK(initialized[number]-- == 1 && !loaded[number]); }

static void on_device_load(int number, const char *file, int64_t offset, void *address_in_file, size_t bytes,
                           void *on_host, void *on_device, uint64_t module) {
  char *contents = malloc(bytes);
  int descriptor = open(file, O_RDONLY);
  CHECK(pread(descriptor, contents, bytes, offset) == bytes && memcmp(contents, on_host, bytes) == 0);
  CHECK(memcmp(on_host, "\177ELF", 4) == 0 && initialized[number]);
  close(descriptor), free(contents);
  loaded[number]++;
  call_out(number, "load");
}

static void on_device_unload(int number, uint64_t module) { CHECK(loaded[number]-- > 0); }

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int number, ompt_data_t *task, ompt_id_t id,
                      const void *caller) {
  CHECK(task && loaded[number] && !open_operation);
  if (endpoint == ompt_scope_begin) {
    CHECK(!open_region);
    check_is_new(open_region = id);
    region_caller = last_caller = caller, regions[kind]++;
  } else {
    CHECK(open_region == id && region_caller == caller);
    open_region = 0;
  }
}

static void on_target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int number, ompt_data_t *task,
                          ompt_data_t *target_task, ompt_data_t *target, const void *caller) {
  if (endpoint == ompt_scope_begin) {
    CHECK(target->value == 0 && target_task->value == 0);
    target->value = target_task->value = next_id++;
  }
  CHECK(target_task->value == target->value);
  on_target(kind, endpoint, number, task, target->value, caller);
}

static void pair_operation(ompt_scope_endpoint_t endpoint, ompt_data_t *target, ompt_id_t *id) {
  CHECK(target->value == open_region);
  CHECK(open_operation == (endpoint == ompt_scope_begin ? 0 : *id));
  open_operation = endpoint == ompt_scope_begin ? *id = next_id++ : 0;
}

static void on_target_data_op(ompt_id_t target, ompt_id_t id, ompt_target_data_op_t kind, void *source, int from,
                              void *destination, int to, size_t bytes, const void *caller) {
  CHECK(target == open_region && (!target || caller == region_caller));
  check_is_new(id);
  account(kind, source, from, destination, to, bytes);
  last_caller = caller;
}

static void on_target_data_op_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target_task, ompt_data_t *target,
                                  ompt_id_t *id, ompt_target_data_op_t kind, void *source, int from, void *destination,
                                  int to, size_t bytes, const void *caller) {
  pair_operation(endpoint, target, id);
  if (endpoint == ompt_scope_begin)
    return;
  if (kind == ompt_target_data_transfer_from_device && expected_word)
    CHECK(*(int *)destination == expected_word);
  on_target_data_op(target->value, *id, kind, source, from, destination, to, bytes, caller);
}

static void on_target_submit(ompt_id_t target, ompt_id_t id, unsigned teams) {
  CHECK(target && target == open_region);
  check_is_new(id);
  submissions++;
}

static void on_target_submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target, ompt_id_t *id, unsigned teams) {
  pair_operation(endpoint, target, id);
  if (endpoint == ompt_scope_end)
    on_target_submit(target->value, *id, teams);
}

// The thread's latest map list.
static _Thread_local struct item { void *host, *device; size_t bytes; unsigned flags; } items[8];
static _Thread_local unsigned item_count;

static void on_target_map(ompt_id_t target, unsigned count, void **host, void **device, size_t *bytes, unsigned *flags,
                          const void *caller) {
  CHECK(target == open_region && caller == region_caller && !open_operation);
  for (item_count = 0; item_count < count && item_count < 8; item_count++)
    items[item_count] = (struct item){*host++, *device++, *bytes++, *flags++};
}

static void on_target_map_emi(ompt_data_t *target, unsigned count, void **host, void **device, size_t *bytes,
                              unsigned *flags, const void *caller) {
  on_target_map(target->value, count, host, device, bytes, flags, caller);
}

static void register_callbacks(void) {
  REGISTER(device_initialize), REGISTER(device_finalize), REGISTER(device_load), REGISTER(device_unload);
  if (getenv("PLAIN"))
    REGISTER(target), REGISTER(target_data_op), REGISTER(target_submit), REGISTER(target_map);
  else
    REGISTER(target_emi), REGISTER(target_data_op_emi), REGISTER(target_submit_emi), REGISTER(target_map_emi);
}

static void tool_finalized(void) {
  for (int number = 0; number < DEVICES; number++)
    CHECK(!initialized[number]);
  CHECK(initializations > 0 && block_count == 0);
  if (failures)
    _exit(1);
  puts("the tool is content");
}

static void threads_and_nowait(void) {
  enum { THREADS = 4, ROUNDS = 12, CELLS = 16, ALL = THREADS * ROUNDS };
  static int shared[CELLS] = {1}, cells[ALL][CELLS];
#pragma omp parallel num_threads(THREADS)
  for (int round = 0; round < ROUNDS; round++) {
    int *own = cells[omp_get_thread_num() * ROUNDS + round], device = round % 2;
#pragma omp target enter data map(to : own[0 : CELLS]) device(device) nowait depend(out : own[0])
#pragma omp target map(to : shared) device(device) nowait depend(inout : own[0])
    own[0] += shared[0];
#pragma omp target update from(own[0 : 1]) device(device) nowait depend(inout : own[0])
#pragma omp target exit data map(release : own[0 : CELLS]) device(device) nowait depend(inout : own[0])
#pragma omp target map(to : shared) device(device)
    ;
  }
  for (int i = 0; i < ALL; i++)
    CHECK(cells[i][0] == 1);
  CHECK(regions[ompt_target] == ALL && regions[ompt_target_nowait] == ALL && submissions == 2 * ALL);
  CHECK(regions[ompt_target_enter_data_nowait] == ALL && regions[ompt_target_exit_data_nowait] == ALL);
  CHECK(regions[ompt_target_update_nowait] == ALL && operations[ompt_target_data_transfer_from_device] == ALL);
  CHECK(initializations == 2);
  mark_device();
}

struct row { int *cells, length; };
#pragma omp declare mapper(struct row row) map(to : row) map(row.cells[0 : row.length])

static void merged_copies_are_seen_singly(void) {
  enum { ROWS = 300, CELLS = 3, LARGE = 1 << 15 };
  static int cells[ROWS][CELLS], large[2][LARGE];
  static struct row rows[ROWS];
  for (int i = 0; i < ROWS; i++)
    rows[i] = (struct row){cells[i], CELLS};
  mark_device();
  int *first = large[0], *second = large[1];
  uint64_t before = counter("copies");
  operations[ompt_target_data_transfer_from_device] = bytes_moved[ompt_target_data_transfer_from_device] = 0;
  expected_word = 7;
#pragma omp target map(rows[0 : ROWS]) map(from : first[0 : LARGE], second[0 : LARGE])
  for (int i = 0; i < ROWS; i++)
    rows[i].cells[0] = first[0] = second[0] = 7;
  CHECK(operations[ompt_target_data_transfer_from_device] == ROWS + 2);
  CHECK(bytes_moved[ompt_target_data_transfer_from_device] == sizeof cells + sizeof large);
  CHECK(counter("copies") - before < 20);
}

static int was_listed(void *host, void *device, size_t bytes, unsigned flags) {
  for (struct item *item = items; item < items + item_count; item++)
    if (item->host == host)
      return item->device == device && item->bytes == bytes && item->flags == flags;
  return 0;
}

static void map_lists(void) {
  static int in[4], scratch[6];
  int scalar = 1;
#pragma omp target enter data map(to : in) map(alloc : scratch)
  void *device_in = omp_get_mapped_ptr(in, 0), *device_scratch = omp_get_mapped_ptr(scratch, 0);
  CHECK(item_count == 2 && was_listed(in, device_in, sizeof in, ompt_target_map_flag_to));
  CHECK(was_listed(scratch, device_scratch, sizeof scratch, ompt_target_map_flag_alloc));
#pragma omp target
  in[0] = scalar;
  unsigned implicit = ompt_target_map_flag_to | ompt_target_map_flag_from | ompt_target_map_flag_implicit;
  CHECK(item_count == 1 && was_listed(in, device_in, sizeof in, implicit));
#pragma omp target exit data map(release : in) map(delete : scratch)
  CHECK(item_count == 2 && was_listed(in, device_in, sizeof in, ompt_target_map_flag_release));
  CHECK(was_listed(scratch, device_scratch, sizeof scratch, ompt_target_map_flag_delete));

  // The compiler's own entries are left out.
  struct { int first, gap, second; } record = {0};
  int *pointer = in;
#pragma omp target data map(record.first, record.second) use_device_ptr(pointer)
  CHECK(item_count == 2 && items[0].bytes == sizeof(int) && items[1].bytes == sizeof(int));
  mark_device();
}

int omp_target_memcpy_async(void *, const void *, size_t, size_t, size_t, int, int, int, omp_depend_t *);

// The copy runs on another thread.
void async_copy_names_its_caller(void) {
  int values[2][2] = {{1, 2}, {3, 4}}, host = omp_get_initial_device();
  void *block = omp_target_alloc(sizeof values, 0);
  CHECK(strcmp(function_at(last_caller), __func__) == 0);
  const void *allocating = last_caller;
  omp_target_memcpy_async(block, values, sizeof values, 0, 0, 0, host, 0, NULL);
#pragma omp taskwait
  CHECK(last_caller != allocating && strcmp(function_at(last_caller), __func__) == 0);
  CHECK(bytes_moved[ompt_target_data_transfer_to_device] == sizeof values);
  omp_target_free(block, 0);
  mark_device();
}

static void callbacks_may_call_the_runtime(void) {
  mark_device();
#pragma omp target device(1)
  ;
  CHECK(is_calling_out && loaded[0] == 1 && loaded[1] == 1 && regions[ompt_target] == 2);
}

// The constructor of constructor.c calls this, with the loader's lock held.
void in_constructor(void) {
  is_in_constructor = 1;
#pragma omp target
  ;
}

static void *first_use(void *unused) { return mark_device(), NULL; }

static void callbacks_may_call_the_loader(void) {
  pthread_t thread;
  CHECK(omp_get_num_devices() == 2);
  pthread_create(&thread, NULL, first_use, NULL);
  while (!is_calling_out)
    usleep(1000);
  CHECK(dlopen(getenv("CONSTRUCTOR"), RTLD_NOW));
  pthread_join(thread, NULL);
  CHECK(regions[ompt_target] >= 1);
}

MAIN(SCENARIO(threads_and_nowait), SCENARIO(merged_copies_are_seen_singly), SCENARIO(map_lists),
     SCENARIO(async_copy_names_its_caller), SCENARIO(callbacks_may_call_the_runtime),
     SCENARIO(callbacks_may_call_the_loader))
