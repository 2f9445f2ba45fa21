/* What only AMD's ROCr shows: the calls that reach the kernel driver. */
#include "check.h"
#include <dlfcn.h>
#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <time.h>

enum { MIB = 1 << 20 };

static omprtl_stream *stream;

static omprtl_module *start(const char *devices, const char *path) {
    omprtl_module *module;
    CHECK(is_on_rocr());
    simulate(devices);
    OK(omprtl_module_load_file(0, path, &module));
    OK(omprtl_stream_create(0, &stream));
    return module;
}

static omprtl_status run(const omprtl_kernel *kernel, uint32_t groups, void *pointer) {
    omprtl_argument argument = OMPRTL_POINTER(pointer);
    omprtl_status status = omprtl_launch(stream, kernel, dim3(groups, 1, 1), ONE, 0, &argument, 1);
    return status ? status : omprtl_stream_synchronize(stream);
}

static uint64_t calls_but_waits(void) { return counter("ioctls") - counter("ioctl_wait_events"); }

static void *open_gate_late(void *gate) {
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    __atomic_store_n((int *)gate, 1, __ATOMIC_RELEASE);
    return NULL;
}

static void check_waits_sleep(const omprtl_module *module) {
    const omprtl_kernel *wait_for = find_kernel(module, "wait_for");
    int *gate = allocate(0, OMPRTL_MEMORY_SHARED, sizeof(int));
    pthread_t opener;
    *gate = 1;
    OK(run(wait_for, 1, gate));
    uint64_t others = calls_but_waits();
    for (int i = 0; i < 20; i++) CHECK(run(wait_for, 1, gate) == OMPRTL_SUCCESS);
    CHECK(calls_but_waits() == others);

    uint64_t calls = counter("ioctls");
    *gate = 0;
    CHECK(pthread_create(&opener, NULL, open_gate_late, gate) == 0);
    OK(run(wait_for, 1, gate));
    pthread_join(opener, NULL);
    CHECK(counter("ioctls") <= calls + 5);
}

/* With the SVM interface, what a lock says of its pages outlasts it. */
void test_coherence(void) {
    start("gfx90a:xnack+", "v5.co");
    char *host = calloc(2, MIB);
    void *on_device = allocate(0, OMPRTL_MEMORY_DEVICE, 2 * MIB);
    uint64_t calls = counter("ioctl_svm"), coarse = counter("svm_coarse_grained_calls");
    OK(omprtl_copy_to_device(stream, on_device, host, 2 * MIB));
    OK(omprtl_stream_synchronize(stream));
    CHECK(counter("ioctl_svm") > calls && counter("svm_coarse_grained_calls") == coarse);
    free(host);
}

static void check_events_are_left_for_others(void) {
    enum { EVENTS = 4200 };
    static omprtl_event *events[EVENTS];
    for (int i = 0; i < EVENTS; i++) CHECK(!omprtl_event_create(true, &events[i]) && !omprtl_event_record(events[i], stream));
    OK(omprtl_stream_synchronize(stream));
    CHECK(counter("live_events") < 400);
    for (int i = 0; i < EVENTS; i++) omprtl_event_destroy(events[i]);
}

void test_driver_calls(void) {
    omprtl_module *module = start("gfx90a", "v5.co");
    check_waits_sleep(module);
    check_events_are_left_for_others();
    const char *text;
    OK(omprtl_device_get_text(0, &text));
    CHECK(contains(text, "Pool GLOBAL; FLAGS: COARSE") && !contains(text, "Pool GLOBAL:"));
}

/* The NUMA node that holds pinned memory which is allocated for a device. */
static uint32_t node_of_pinned_memory(uint32_t device) {
    hsa_status_t (*pointer_info)(const void *, hsa_amd_pointer_info_t *, void *, void *, void *);
    hsa_status_t (*agent_info)(hsa_agent_t, hsa_agent_info_t, void *);
    void *memory = allocate(device, OMPRTL_MEMORY_PINNED, 64), *hsa = dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_NOLOAD);
    *(void **)&pointer_info = dlsym(hsa, "hsa_amd_pointer_info");
    *(void **)&agent_info = dlsym(hsa, "hsa_agent_get_info");
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    uint32_t node;
    CHECK(!pointer_info(memory, &info, NULL, NULL, NULL) && !agent_info(info.agentOwner, HSA_AGENT_INFO_NODE, &node));
    OK(omprtl_free(memory));
    return node;
}

void test_numa(void) {
    setenv("OMPRTL_SIM_NUMA_NODES", "2", 1);
    start("gfx90a,gfx90a", "v5.co");
    CHECK(node_of_pinned_memory(0) == 0 && node_of_pinned_memory(1) == 1);
}

/* Takes all of the GPU's memory that can be had in blocks of 4 MiB, and gives their number. */
static int fill_memory(void **blocks, int most) {
    int count = 0;
    while (count < most && omprtl_allocate(0, OMPRTL_MEMORY_DEVICE, 4 * MIB, &blocks[count]) == OMPRTL_SUCCESS) count++;
    CHECK(count < most);
    return count;
}

void test_scratch(void) {
    setenv("OMPRTL_SIM_MEMORY", "2G", 1);
    /* ROCr would otherwise make do with fewer waves. */
    setenv("HSA_NO_SCRATCH_THREAD_LIMITER", "1", 1);
    omprtl_module *module = start("gfx90a", "plain.co");
    const omprtl_kernel *small = find_kernel(module, "small_stack"), *unbounded = find_kernel(module, "unbounded_stack");
    long *value = allocate(0, OMPRTL_MEMORY_SHARED, sizeof(long));
    *value = 0;

    /* Only the kernel whose stack is too large for ROCr to keep asks for scratch again. */
    OK(run(small, 1, value));
    uint64_t requests = counter("scratch_requests");
    for (int i = 0; i < 3; i++) CHECK(!run(unbounded, 1, value) && !run(small, 1, value));
    CHECK(*value == 19 && counter("scratch_requests") == requests + 3);

    /* All free memory is now in the cache. The launch needs 64 MiB. */
    static void *blocks[600];
    int count = fill_memory(blocks, COUNT(blocks));
    for (int i = 0; i < 24; i++) OK(omprtl_free(blocks[--count]));
    OK(run(unbounded, 64, value));
}

void test_no_scratch(void) {
    setenv("OMPRTL_SIM_MEMORY", "512M", 1);
    setenv("LIBOMPTARGET_STACK_SIZE", "120K", 1);
    omprtl_module *module = start("gfx90a", "plain.co");
    long *value = allocate(0, OMPRTL_MEMORY_SHARED, sizeof(long));
    FAILS(run(find_kernel(module, "unbounded_stack"), 1000, value), FAULT, "Lower LIBOMPTARGET_STACK_SIZE");
}
