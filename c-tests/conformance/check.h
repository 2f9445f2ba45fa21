/* What the suites share. Each check prints the export that it called, for check-coverage. */
#include <omprtl_amdgpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each runs in a process of its own, as HSA starts only once. */
#define SUITES(SUITE) \
    SUITE(code_objects) \
    SUITE(no_device) \
    SUITE(devices) \
    SUITE(memory) \
    SUITE(launches_v4) \
    SUITE(launches_v5) \
    SUITE(launches_v6) \
    SUITE(launches_gfx12) \
    SUITE(languages) \
    SUITE(streams) \
    SUITE(unified_order) \
    SUITE(pin_lifetime) \
    SUITE(faults) \
    SUITE(forks) \
    SUITE(plugin_without_host) \
    SUITE(plugin_16) \
    SUITE(plugin_18)

/* These need AMD's ROCr on the simulated driver. */
#define ROCR_SUITES(ROCR) \
    ROCR(driver_calls) \
    ROCR(coherence) \
    ROCR(numa) \
    ROCR(scratch) \
    ROCR(no_scratch)

#define DECLARE(name) void test_##name(void);
SUITES(DECLARE)
ROCR_SUITES(DECLARE)

#define COUNT(array) (sizeof(array) / sizeof *(array))

void check(bool passed, const char *outcome, const char *text, const char *file, int line);
bool contains(const char *text, const char *part);

#define CHECK(condition) check(condition, NULL, #condition, __FILE__, __LINE__)

/* `condition` starts with a call of an export, and holds if that call succeeded, or was refused. */
#define SUCCEEDS(condition) check(condition, "success", #condition, __FILE__, __LINE__)
#define REFUSES(condition) check(condition, "failure", #condition, __FILE__, __LINE__)

/* For an export that returns nothing. Valgrind, or a later check, shows what it did. */
#define CALL(call) check((call, true), "success", #call, __FILE__, __LINE__)

#define OK(call) check((call) == OMPRTL_SUCCESS, "success", #call, __FILE__, __LINE__)
#define FAILS(call, error, message) \
    check((call) == OMPRTL_ERROR_##error && contains(omprtl_last_error(), message), "failure", #call, __FILE__, __LINE__)
#define INVALID(call, message) FAILS(call, INVALID_ARGUMENT, message)

/* Chooses the simulated GPUs. It must come before their first use. */
void simulate(const char *devices);

/* The caller frees the contents. */
char *read_file(const char *path, size_t *size);

void *allocate(uint32_t device, omprtl_memory_kind kind, size_t size);
const omprtl_kernel *find_kernel(const omprtl_module *module, const char *name);
omprtl_dim3 dim3(uint32_t x, uint32_t y, uint32_t z);
#define ONE dim3(1, 1, 1)

/* One of the simulator's counts, from whichever of its front ends is in use. */
uint64_t counter(const char *name);
/* Whether HSA is AMD's ROCr, on the simulated driver. */
bool is_on_rocr(void);
