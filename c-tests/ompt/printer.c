// A tool that prints the device events of a program with one thread, without addresses or IDs.
// PRINTER=emi chooses the EMI callbacks. OpenMP leaves the order of neighbouring data operations
// open, so they are printed sorted.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>

#include "tool.h"

static char operations[64][128];
static int operation_count;

static void print_operations(void) {
  qsort(operations, operation_count, sizeof *operations, (int (*)(const void *, const void *))strcmp);
  for (int i = 0; i < operation_count; i++)
    puts(operations[i]);
  operation_count = 0;
}
#define PRINT(...) (print_operations(), printf(__VA_ARGS__))

static void on_device_initialize(int number, const char *type, ompt_device_t *device, ompt_function_lookup_t lookup,
                                 const char *documentation) {
  PRINT("initialize device %d, a %s\n", number, type);
}

static void on_device_finalize(int number) { PRINT("finalize device %d\n", number); }

static void on_device_load(int number, const char *file, int64_t offset, void *address_in_file, size_t bytes,
                           void *on_host, void *on_device, uint64_t module) {
  PRINT("load %.3s on device %d\n", (char *)on_host + 1, number);
}

static void on_device_unload(int number, uint64_t module) { PRINT("unload from device %d\n", number); }

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int number, ompt_data_t *task, ompt_id_t id,
                      const void *caller) {
  static const char *const kinds[] = {"", "target", "enter data", "exit data", "update"};
  PRINT("%s %s%s on device %d in %s\n", endpoint == ompt_scope_begin ? "begin" : "end", kinds[kind % 8],
        kind > 8 ? " nowait" : "", number, function_at(caller));
}

static void on_target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int number, ompt_data_t *task,
                          ompt_data_t *target_task, ompt_data_t *target, const void *caller) {
  on_target(kind, endpoint, number, task, 0, caller);
}

static void add_operation(const char *endpoint, ompt_target_data_op_t kind, int from, int to, size_t bytes,
                          const void *caller) {
  static const char *const kinds[] = {"", "alloc", "to device", "from device", "delete", "associate", "disassociate"};
  snprintf(operations[operation_count++], sizeof *operations, "  %s, %zu bytes, %d to %d, in %s%s", kinds[kind], bytes,
           from, to, function_at(caller), endpoint);
}

static void on_target_data_op(ompt_id_t target, ompt_id_t id, ompt_target_data_op_t kind, void *source, int from,
                              void *destination, int to, size_t bytes, const void *caller) {
  add_operation("", kind, from, to, bytes, caller);
}

static void on_target_data_op_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target_task, ompt_data_t *target,
                                  ompt_id_t *id, ompt_target_data_op_t kind, void *source, int from, void *destination,
                                  int to, size_t bytes, const void *caller) {
  add_operation(endpoint == ompt_scope_begin ? ": begin" : ": end", kind, from, to, bytes, caller);
}

static void on_target_submit(ompt_id_t target, ompt_id_t id, unsigned teams) { PRINT("  submit %u teams\n", teams); }

static void on_target_submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target, ompt_id_t *id, unsigned teams) {
  PRINT("  submit %u teams: %s\n", teams, endpoint == ompt_scope_begin ? "begin" : "end");
}

static void register_callbacks(void) {
  REGISTER(device_initialize), REGISTER(device_finalize), REGISTER(device_load), REGISTER(device_unload);
  if (strcmp(getenv("PRINTER"), "emi") == 0)
    REGISTER(target_emi), REGISTER(target_data_op_emi), REGISTER(target_submit_emi);
  else
    REGISTER(target), REGISTER(target_data_op), REGISTER(target_submit);
}

static void tool_finalized(void) { PRINT("finalize the tool\n"); }
