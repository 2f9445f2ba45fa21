/* The order of work: streams, events, host functions and threads. */
#include "check.h"
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

static const omprtl_kernel *wait_for, *multiply_add;
static int *gate;

static void close_gate(omprtl_stream *stream) {
    __atomic_store_n(gate, 0, __ATOMIC_RELEASE);
    omprtl_argument argument = OMPRTL_POINTER(gate);
    OK(omprtl_launch(stream, wait_for, ONE, ONE, 0, &argument, 1));
}

static void open_gate(void) { __atomic_store_n(gate, 1, __ATOMIC_RELEASE); }

static void *open_gate_soon(void *unused) {
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    open_gate();
    return unused;
}

/* Appends a decimal digit, so that the result spells out the order. */
static void append(omprtl_stream *stream, int *value, int digit) {
    int ten = 10;
    omprtl_argument arguments[] = {OMPRTL_POINTER(value), OMPRTL_VALUE(ten), OMPRTL_VALUE(digit)};
    OK(omprtl_launch(stream, multiply_add, ONE, ONE, 0, arguments, 3));
}

static void check_events(omprtl_stream *first, omprtl_stream *second, int *value) {
    omprtl_event *event;
    bool done;
    OK(omprtl_event_create(false, &event));
    OK(omprtl_event_query(event, &done));
    CHECK(done);

    *value = 0;
    close_gate(first);
    append(first, value, 1);
    OK(omprtl_event_record(event, first));
    OK(omprtl_stream_wait_event(second, event));
    append(second, value, 2);
    OK(omprtl_event_query(event, &done));
    CHECK(!done);
    OK(omprtl_stream_query(second, &done));
    CHECK(!done);
    open_gate();
    while (!done) CHECK(omprtl_stream_query(second, &done) == OMPRTL_SUCCESS);
    CHECK(*value == 12);

    /* The event alone vouches for a copy to pageable memory. */
    int copy = 0;
    OK(omprtl_copy_to_host(first, &copy, value, sizeof copy));
    OK(omprtl_event_record(event, first));
    OK(omprtl_event_synchronize(event));
    CHECK(copy == 12);

    INVALID(omprtl_event_create(false, NULL), "event is NULL");
    INVALID(omprtl_event_record(event, NULL), "stream is NULL");
    INVALID(omprtl_event_synchronize(NULL), "event is NULL");
    INVALID(omprtl_event_query(event, NULL), "done is NULL");
    INVALID(omprtl_stream_query(NULL, &done), "stream is NULL");
    INVALID(omprtl_stream_wait_event(first, NULL), "event is NULL");
    CALL(omprtl_event_destroy(event));
    CALL(omprtl_event_destroy(NULL));
}

static void check_elapsed_time(omprtl_stream *stream) {
    omprtl_event *start, *end, *untimed;
    double seconds;
    OK(omprtl_event_create(true, &start));
    OK(omprtl_event_create(true, &end));
    OK(omprtl_event_create(false, &untimed));
    OK(omprtl_event_record(start, stream));
    INVALID(omprtl_event_elapsed_seconds(start, end, &seconds), "the end event has not been recorded");
    INVALID(omprtl_event_elapsed_seconds(untimed, end, &seconds), "the start event was not created as timed");

    OK(omprtl_event_synchronize(start));
    close_gate(stream);
    OK(omprtl_event_record(end, stream));
    open_gate_soon(NULL);
    OK(omprtl_event_elapsed_seconds(start, end, &seconds));
    CHECK(seconds >= 0.02 && seconds < 120);
    OK(omprtl_event_elapsed_seconds(end, start, &seconds));
    CHECK(seconds <= -0.02);
    omprtl_event_destroy(start), omprtl_event_destroy(end), omprtl_event_destroy(untimed);
}

static void use_own_stream(omprtl_status status, void *stream) {
    CHECK(status == OMPRTL_SUCCESS);
    INVALID(omprtl_stream_synchronize(stream), "its own stream");
    INVALID(omprtl_stream_destroy(stream), "its own stream");
}

static void append_on_host(omprtl_status status, void *value) {
    *(int *)value = *(int *)value * 10 + (status == OMPRTL_SUCCESS ? 7 : 9);
}

static void check_host_functions(omprtl_stream *stream, int *value) {
    bool done;
    *value = 0;
    close_gate(stream);
    append(stream, value, 1);
    OK(omprtl_stream_call_host(stream, append_on_host, value));
    OK(omprtl_stream_call_host(stream, append_on_host, value));
    OK(omprtl_stream_query(stream, &done));
    CHECK(!done && *value == 0);
    open_gate();
    append(stream, value, 2);
    OK(omprtl_stream_synchronize(stream));
    CHECK(*value == 1772);
    OK(omprtl_stream_call_host(stream, use_own_stream, stream));
    OK(omprtl_stream_synchronize(stream));
    INVALID(omprtl_stream_call_host(stream, NULL, value), "function is NULL");
}

static void check_free_waits(omprtl_stream *stream, int *value) {
    pthread_t opener;
    int *doomed = allocate(0, OMPRTL_MEMORY_DEVICE, sizeof(int));
    *value = 0;
    close_gate(stream);
    OK(omprtl_fill(stream, doomed, "\3\0\0", sizeof(int), sizeof(int)));
    OK(omprtl_copy_to_host(stream, value, doomed, sizeof(int)));
    CHECK(pthread_create(&opener, NULL, open_gate_soon, NULL) == 0);
    OK(omprtl_free(doomed));
    CHECK(*value == 3);
    pthread_join(opener, NULL);
    OK(omprtl_stream_synchronize(stream));
}

static void write_late(omprtl_status status, void *value) {
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    *(int *)value = status == OMPRTL_SUCCESS ? 5 : -1;
}

static void free_on_host(omprtl_status status, void *memory) { CHECK(status == OMPRTL_SUCCESS && omprtl_free(memory) == OMPRTL_SUCCESS); }

static void check_free_waits_for_host_functions(omprtl_stream *first, omprtl_stream *second, int *value) {
    *value = 0;
    OK(omprtl_stream_call_host(first, write_late, value));
    /* Each of these waits too, but not for itself or for the other's wait. */
    OK(omprtl_stream_call_host(first, free_on_host, allocate(0, OMPRTL_MEMORY_DEVICE, 4)));
    OK(omprtl_stream_call_host(second, free_on_host, allocate(0, OMPRTL_MEMORY_DEVICE, 4)));
    OK(omprtl_free(allocate(0, OMPRTL_MEMORY_SHARED, 4)));
    CHECK(*value == 5);
    OK(omprtl_stream_synchronize(first));
    OK(omprtl_stream_synchronize(second));
}

/* A copy behind a kernel holds up no other stream's, and ends although nobody waits for it. */
static void check_copies_pass_kernels(omprtl_stream *held, omprtl_stream *other, int *value) {
    int *on_device = allocate(0, OMPRTL_MEMORY_DEVICE, 2 * sizeof(int)), four = 4, six = 6, back = 0;
    *value = 0;
    close_gate(held);
    OK(omprtl_copy_to_device(held, on_device, &four, sizeof four));
    OK(omprtl_copy_to_host(held, value, on_device, sizeof(int)));
    OK(omprtl_copy_to_device(other, on_device + 1, &six, sizeof six));
    OK(omprtl_copy_to_host(other, &back, on_device + 1, sizeof back));
    OK(omprtl_stream_synchronize(other));
    CHECK(back == 6 && *value == 0);
    open_gate();
    while (__atomic_load_n(value, __ATOMIC_ACQUIRE) != 4) nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    OK(omprtl_stream_synchronize(held));
    OK(omprtl_free(on_device));
}

/* Any thread of omprtl's or of HSA's that took the signal would end the process. */
static void check_signals_are_left_to_the_program(omprtl_stream *stream, int *value) {
    sigset_t set;
    int taken;
    close_gate(stream);
    OK(omprtl_stream_call_host(stream, append_on_host, value));
    CHECK(sigemptyset(&set) == 0 && sigaddset(&set, SIGTERM) == 0 && pthread_sigmask(SIG_BLOCK, &set, NULL) == 0);
    CHECK(kill(getpid(), SIGTERM) == 0);
    open_gate_soon(NULL);
    CHECK(sigwait(&set, &taken) == 0 && taken == SIGTERM);
    OK(omprtl_stream_synchronize(stream));
}

/* Only a few streams without unfinished work hold anything in HSA. */
static void check_many_streams(int *total) {
    enum { STREAMS = 600 };
    static omprtl_stream *streams[STREAMS];
    int one = 1;
    omprtl_argument arguments[] = {OMPRTL_POINTER(total), OMPRTL_VALUE(one), OMPRTL_VALUE(one)};
    omprtl_event *event;
    OK(omprtl_event_create(false, &event));
    uint64_t allocations = counter("live_allocations");
    *total = 0;
    for (int i = 0; i < STREAMS; i++) {
        CHECK(!omprtl_stream_create(0, &streams[i]) && !omprtl_launch(streams[i], multiply_add, ONE, ONE, 0, arguments, 3));
        CHECK(!omprtl_event_record(event, streams[i]) && !omprtl_event_synchronize(event));
    }
    CHECK(*total == STREAMS && counter("live_allocations") < allocations + 50);
    for (int i = 0; i < STREAMS; i++) CHECK(!omprtl_stream_destroy(streams[i]));
    omprtl_event_destroy(event);
}

enum { THREADS = 4, LAUNCHES = 150 };
static omprtl_stream *shared_stream;

static void *count_up(void *total) {
    int one = 1;
    omprtl_argument arguments[] = {OMPRTL_POINTER(total), OMPRTL_VALUE(one), OMPRTL_VALUE(one)};
    for (int i = 0; i < LAUNCHES; i++) CHECK(omprtl_launch(shared_stream, multiply_add, ONE, ONE, 0, arguments, 3) == OMPRTL_SUCCESS);
    /* The main thread's errors are its own. */
    CHECK(omprtl_last_error()[0] == '\0');
    return NULL;
}

static void check_threads(omprtl_stream *stream, int *total) {
    pthread_t threads[THREADS];
    shared_stream = stream, *total = 0;
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, count_up, total) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    OK(omprtl_stream_synchronize(stream));
    CHECK(*total == THREADS * LAUNCHES);
}

static omprtl_module *load_kernels(const char *device) {
    simulate(device);
    omprtl_module *module;
    OK(omprtl_module_load_file(0, "v5.co", &module));
    wait_for = find_kernel(module, "wait_for"), multiply_add = find_kernel(module, "multiply_add");
    gate = allocate(0, OMPRTL_MEMORY_SHARED, 2 * sizeof(int));
    return module;
}

/* With xnack, kernels reach pageable memory, which copies pass through a staging buffer. */
void test_unified_order(void) {
    omprtl_module *module = load_kernels("gfx90a:xnack+");
    omprtl_stream *stream;
    OK(omprtl_stream_create(0, &stream));
    static int pageable = 1, result;
    int *on_device = allocate(0, OMPRTL_MEMORY_DEVICE, sizeof(int));

    close_gate(stream);
    append(stream, &pageable, 2);
    OK(omprtl_copy_to_device(stream, on_device, &pageable, sizeof(int)));
    append(stream, on_device, 3);
    OK(omprtl_copy_to_host(stream, &pageable, on_device, sizeof(int)));
    append(stream, &pageable, 4);
    OK(omprtl_copy_to_device(stream, on_device, &pageable, sizeof(int)));
    OK(omprtl_copy_to_host(stream, &result, on_device, sizeof(int)));
    CHECK(pageable == 1);
    open_gate();
    OK(omprtl_stream_destroy(stream));
    CHECK(pageable == 1234 && result == 1234);
    OK(omprtl_module_unload(module));
}

void test_streams(void) {
    omprtl_module *module = load_kernels("gfx90a");
    omprtl_stream *first, *second;
    OK(omprtl_stream_create(0, &first));
    OK(omprtl_stream_create(0, &second));
    INVALID(omprtl_stream_create(0, NULL), "stream is NULL");
    INVALID(omprtl_stream_synchronize(NULL), "stream is NULL");

    check_events(first, second, gate + 1);
    check_elapsed_time(first);
    check_host_functions(first, gate + 1);
    check_free_waits(first, gate + 1);
    check_free_waits_for_host_functions(first, second, gate + 1);
    check_copies_pass_kernels(first, second, gate + 1);
    check_signals_are_left_to_the_program(first, gate + 1);
    check_many_streams(gate + 1);
    check_threads(first, gate + 1);

    OK(omprtl_free(gate));
    OK(omprtl_stream_destroy(first));
    OK(omprtl_stream_destroy(second));
    OK(omprtl_stream_destroy(NULL));
    OK(omprtl_module_unload(module));
}
