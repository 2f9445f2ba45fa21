// What every tool here needs. Each defines `register_callbacks` and `tool_finalized`.
#pragma once

#include <dlfcn.h>
#include <omp-tools.h>
#include <stdlib.h>

static ompt_set_callback_t set_callback;
#define REGISTER(name) set_callback(ompt_callback_##name, (ompt_callback_t)(ompt_callback_##name##_t){on_##name})

static void register_callbacks(void);
static void tool_finalized(void);

// The program is linked with -rdynamic.
static inline const char *function_at(const void *address) {
  Dl_info info;
  return dladdr(address, &info) && info.dli_sname ? info.dli_sname : "?";
}

static int initialize(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  set_callback = (ompt_set_callback_t)lookup("ompt_set_callback");
  register_callbacks();
  return 1;
}

static void finalize(ompt_data_t *data) { tool_finalized(); }

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {initialize, finalize};
  return &result;
}
