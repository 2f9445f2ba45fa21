// An OMPT tool whose device callbacks do next to nothing. It fails the run if none was called.
#include <omp-tools.h>
#include <stdio.h>
#include <unistd.h>

static int was_called;

// It stands for callbacks of every type, since it reads no argument.
static void callback(void) { was_called = 1; }
static void ignore(void) {}

static int initialize(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
  set(ompt_callback_device_initialize, ignore);
  set(ompt_callback_target_emi, ignore);
  set(ompt_callback_target_data_op_emi, ignore);
  set(ompt_callback_target_submit_emi, callback);
  return 1;
}

static void finalize(ompt_data_t *data) {
  if (!was_called)
    fputs("the tool heard of no launch\n", stderr), _exit(1);
}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {initialize, finalize};
  return &result;
}
