// A program with a tool inside that traces its devices.
#include <stdatomic.h>

#include "../runtime/support.h"
#include "tool.h"

#define ENTRY_POINTS(X)                                                                                                \
  X(get_device_num_procs) X(get_device_time) X(translate_time) X(set_trace_ompt) X(set_trace_native) X(start_trace)    \
  X(pause_trace) X(flush_trace) X(stop_trace) X(advance_buffer_cursor) X(get_record_type) X(get_record_ompt)           \
  X(get_record_native) X(get_record_abstract)
#define DECLARE(name) static ompt_##name##_t name;
#define LOOK_UP(name) CHECK(name = (ompt_##name##_t)lookup("ompt_" #name));
ENTRY_POINTS(DECLARE)

enum { MAX_RECORDS = 2000 };

static ompt_device_t *devices[2];
static ompt_record_ompt_t records[2][MAX_RECORDS];
static int counts[2], expected_at_exit, stops_when_full;
static atomic_int buffers_out, next_id = 5000;
// Not a whole number of records.
static size_t buffer_size = 3 * sizeof(ompt_record_ompt_t) + 40;

static void on_request(int number, ompt_buffer_t **buffer, size_t *bytes) {
  *bytes = buffer_size;
  *buffer = buffer_size ? buffers_out++, malloc(buffer_size) : NULL;
}

static void on_complete(int number, ompt_buffer_t *buffer, size_t bytes, ompt_buffer_cursor_t cursor, int is_owned) {
  for (int more = bytes != 0; more; more = advance_buffer_cursor(devices[number], buffer, bytes, cursor, &cursor)) {
    CHECK(get_record_type(buffer, cursor) == ompt_record_ompt);
    records[number][counts[number]++] = *get_record_ompt(buffer, cursor);
  }
  CHECK(is_owned);
  free(buffer), buffers_out--;
  if (stops_when_full)
    CHECK(stop_trace(devices[number]));
}

static void trace(int number, unsigned event) {
  CHECK(set_trace_ompt(devices[number], 1, event) == ompt_set_always);
  CHECK(start_trace(devices[number], on_request, on_complete));
}

static void on_device_initialize(int number, const char *type, ompt_device_t *device, ompt_function_lookup_t lookup,
                                 const char *documentation) {
  ENTRY_POINTS(LOOK_UP)
  devices[number] = device;
  if (!getenv("LATE"))
    trace(number, 0);
}

static void on_target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int number, ompt_data_t *task,
                          ompt_data_t *target_task, ompt_data_t *target, const void *caller) {
  if (endpoint == ompt_scope_begin)
    target->value = next_id++;
}

static void on_target_submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target, ompt_id_t *id, unsigned teams) {
  *id = target->value + 1000;
}

static void register_callbacks(void) {
  REGISTER(device_initialize);
  if (getenv("LATE"))
    REGISTER(target_emi), REGISTER(target_submit_emi);
}

static void tool_finalized(void) {
  CHECK(buffers_out == 0 && (!expected_at_exit || counts[0] == expected_at_exit));
  if (failures)
    _exit(1);
  puts("the tool is content");
}

static ompt_device_time_t end_of(const ompt_record_ompt_t *record) {
  if (record->type == ompt_callback_target_data_op)
    return record->record.target_data_op.end_time;
  return record->type == ompt_callback_target ? record->time : record->record.target_kernel.end_time;
}

static const ompt_record_ompt_t *operation(ompt_target_data_op_t kind, size_t bytes) {
  for (const ompt_record_ompt_t *record = records[0]; record < records[0] + counts[0]; record++)
    if (record->type == ompt_callback_target_data_op && record->record.target_data_op.optype == kind &&
        record->record.target_data_op.bytes == bytes)
      return record;
  fprintf(stderr, "no record of kind %d for %zu bytes\n", kind, bytes);
  exit(1);
}

void records_have_device_times(void) {
  static int large[1 << 19];
  static struct { int first[3], second[5]; } merged;
  CHECK(omp_target_is_present(large, 0) == 0); // Starts the device.
  double before = omp_get_wtime();
  ompt_device_time_t device_before = get_device_time(devices[0]);
#pragma omp target teams distribute num_teams(3) map(large) map(to : merged.first, merged.second)
  for (int i = 0; i < 300; i++)
    large[i] = merged.first[0] + merged.second[0];
  double after = omp_get_wtime();
  CHECK(flush_trace(devices[0]) && buffers_out == 0);

  // Two allocations, three uploads, the kernel, a download and two deletions.
  CHECK(counts[0] == 11);
  const ompt_record_ompt_t *first = records[0], *kernel = first + 6, *last = first + 10;
  CHECK(first->record.target.endpoint == ompt_scope_begin && last->record.target.endpoint == ompt_scope_end);
  CHECK(first->record.target.kind == ompt_target && strcmp(function_at(last->record.target.codeptr_ra), __func__) == 0);
  for (const ompt_record_ompt_t *record = first; record <= last; record++)
    CHECK(record->target_id != 0 && record->target_id == first->record.target.target_id && record->thread_id == gettid());
  CHECK(kernel->type == ompt_callback_target_submit);
  CHECK(kernel->record.target_kernel.requested_num_teams == 3 && kernel->record.target_kernel.granted_num_teams == 3);

  const ompt_record_ompt_t *upload = operation(ompt_target_data_transfer_to_device, sizeof large),
                           *download = operation(ompt_target_data_transfer_from_device, sizeof large),
                           *member = operation(ompt_target_data_transfer_to_device, sizeof merged.first),
                           *neighbour = operation(ompt_target_data_transfer_to_device, sizeof merged.second);
  CHECK(upload->record.target_data_op.src_addr == large && download->record.target_data_op.dest_addr == large);
  CHECK(member->time == neighbour->time && end_of(member) == end_of(neighbour));
  CHECK(device_before <= first->time && first->time <= upload->time && upload->time < end_of(upload));
  CHECK(end_of(upload) <= kernel->time && kernel->time < end_of(kernel) && end_of(kernel) <= download->time);
  CHECK(download->time < end_of(download) && end_of(download) <= last->time);
  const double resolution = 1e-4;
  CHECK(before - resolution < translate_time(devices[0], first->time));
  CHECK(translate_time(devices[0], last->time) < after + resolution);
  CHECK(get_device_num_procs(devices[0]) == 104);

  mark_device();
  expected_at_exit = 11 + 6;
}

static int records_of_a_launch(void) {
  int before = counts[0];
#pragma omp target
  ;
  flush_trace(devices[0]);
  return counts[0] - before;
}

static void late_start_pause_and_stop(void) {
  mark_device();
  CHECK(!pause_trace(devices[0], 1) && !start_trace(NULL, on_request, on_complete));
  CHECK(set_trace_ompt(devices[0], 1, ompt_callback_parallel_begin) == ompt_set_never);
  CHECK(set_trace_native(devices[0], 1, ompt_native_kernel_execution) == ompt_set_never);
  trace(0, ompt_callback_target_submit_emi);
  CHECK(records_of_a_launch() == 1);
  const ompt_record_ompt_t *kernel = records[0];
  CHECK(kernel->type == ompt_callback_target_submit_emi && kernel->time < end_of(kernel));
  CHECK(kernel->target_id == next_id - 1 && kernel->record.target_kernel.host_op_id == kernel->target_id + 1000);

  CHECK(pause_trace(devices[0], 1) && records_of_a_launch() == 0);
  CHECK(pause_trace(devices[0], 0) && records_of_a_launch() == 1);
  CHECK(stop_trace(devices[0]) && records_of_a_launch() == 0);
  trace(0, ompt_callback_target);
  CHECK(records_of_a_launch() == 3);
  // A tool may have no buffer to give, or one that is of no use.
  for (buffer_size = 0; buffer_size <= 8; buffer_size += 8)
    CHECK(records_of_a_launch() == 0 && buffers_out == 0);
  buffer_size = sizeof(ompt_record_ompt_t), stops_when_full = 1;
  CHECK(records_of_a_launch() == 1 && records_of_a_launch() == 0);
}

static void threads_and_devices(void) {
  enum { THREADS = 4, ROUNDS = 10 };
#pragma omp parallel num_threads(THREADS)
  for (int round = 0; round < 2 * ROUNDS; round++) {
#pragma omp target device(round % 2) nowait
    ;
  }
  for (int number = 0; number < 2; number++) {
    CHECK(flush_trace(devices[number]) && counts[number] == 3 * THREADS * ROUNDS);
    for (const ompt_record_ompt_t *first = records[number]; first < records[number] + counts[number]; first += 3) {
      CHECK(first->record.target.kind == ompt_target_nowait && first->record.target.device_num == number);
      CHECK(first[1].target_id == first->target_id && first[2].target_id == first->target_id);
      CHECK(first->time <= first[1].time && end_of(first + 1) <= first[2].time);
    }
  }
  enum { BYTES = 1 << 20 };
  void *from = omp_target_alloc(BYTES, 0), *to = omp_target_alloc(BYTES, 1);
  omp_target_memcpy(to, from, BYTES, 0, 0, 1, 0);
  flush_trace(devices[0]);
  const ompt_record_ompt_t *copy = operation(ompt_target_data_transfer_from_device, BYTES);
  CHECK(copy->record.target_data_op.dest_device_num == 1 && copy->time < end_of(copy));
  omp_target_free(from, 0), omp_target_free(to, 1);
  mark_device();
}

MAIN(SCENARIO(records_have_device_times), SCENARIO(late_start_pause_and_stop), SCENARIO(threads_and_devices))
