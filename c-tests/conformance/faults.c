/* After a kernel faults, and after a fork. */
#include "check.h"
#include <sys/wait.h>
#include <unistd.h>

static void keep_status(omprtl_status status, void *place) { *(omprtl_status *)place = status; }

/* Whether a kernel runs on the GPU. */
static omprtl_status try_device(void) {
    omprtl_module *module;
    omprtl_stream *stream;
    omprtl_status status = omprtl_module_load_file(0, "v5.co", &module);
    if (status != OMPRTL_SUCCESS) return status;
    int *sum = allocate(0, OMPRTL_MEMORY_DEVICE, sizeof(int)), result = 0;
    omprtl_argument argument = OMPRTL_POINTER(sum);
    OK(omprtl_stream_create(0, &stream));
    OK(omprtl_launch(stream, find_kernel(module, "sum_primes"), ONE, ONE, 0, &argument, 1));
    OK(omprtl_copy_to_host(stream, &result, sum, sizeof result));
    OK(omprtl_stream_destroy(stream));
    CHECK(result == 10);
    OK(omprtl_free(sum));
    return omprtl_module_unload(module);
}

void test_faults(void) {
    simulate("gfx90a");
    omprtl_module *module;
    omprtl_stream *stream;
    omprtl_status seen = OMPRTL_SUCCESS;
    OK(omprtl_module_load_file(0, "v5.co", &module));
    OK(omprtl_stream_create(0, &stream));
    const omprtl_kernel *kernel = find_kernel(module, "sum_primes");
    void *memory = allocate(0, OMPRTL_MEMORY_DEVICE, 8);

    omprtl_argument nowhere = OMPRTL_POINTER(NULL);
    OK(omprtl_launch(stream, kernel, ONE, ONE, 0, &nowhere, 1));
    OK(omprtl_stream_call_host(stream, keep_status, &seen));
    FAILS(omprtl_stream_synchronize(stream), FAULT, "kernel sum_primes failed on GPU 0");
    CHECK(seen == OMPRTL_ERROR_FAULT);
    FAILS(omprtl_stream_synchronize(stream), FAULT, "GPU 0");
    FAILS(omprtl_launch(stream, kernel, ONE, ONE, 0, &nowhere, 1), FAULT, "GPU 0");
    FAILS(omprtl_free(memory), FAULT, "GPU 0");
    FAILS(omprtl_stream_destroy(stream), FAULT, "GPU 0");
    FAILS(omprtl_module_unload(module), FAULT, "GPU 0");
}

static void expect_in_child(omprtl_status expected) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        /* Valgrind would count what the parent's lost threads held as leaked. */
        execlp(try_device() == expected ? "true" : "false", "verdict", (char *)NULL);
        _exit(2);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

void test_forks(void) {
    simulate("gfx90a");
    uint32_t count;
    OK(omprtl_device_count(&count));
    expect_in_child(OMPRTL_SUCCESS);
    CHECK(try_device() == OMPRTL_SUCCESS);
    expect_in_child(OMPRTL_ERROR_FORKED);
    CHECK(try_device() == OMPRTL_SUCCESS);
}
