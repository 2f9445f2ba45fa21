// One process with both libomptarget and the C API, each of which holds a copy of the core.
// Usage: with_openmp [api-fault | openmp-fault]
#include <omp.h>
#include <omprtl_amdgpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s: %s\n", #condition, omprtl_last_error()), exit(1)))

static omprtl_stream *stream;
static const omprtl_kernel *add_offset;

// Adds 42.
static omprtl_status add_with_api(long *value) {
    long extra = 2;
    omprtl_argument arguments[] = {OMPRTL_POINTER(value), OMPRTL_VALUE(extra)};
    omprtl_dim3 one = {1, 1, 1};
    omprtl_status status = omprtl_launch(stream, add_offset, one, one, 0, arguments, 2);
    return status ? status : omprtl_stream_synchronize(stream);
}

static void double_with_openmp(long *value) {
#pragma omp target is_device_ptr(value)
    *value *= omp_is_initial_device() ? 0 : 2;
}

// Both libraries copy to and from the memory, and launch kernels on it.
static void share(long *on_device) {
    long host = 1;
    CHECK(!omprtl_copy_to_device(stream, on_device, &host, sizeof host) && !add_with_api(on_device));
    double_with_openmp(on_device);
    CHECK(!omp_target_memcpy(&host, on_device, sizeof host, 0, 0, omp_get_initial_device(), 0) && host == 86);
    CHECK(!omprtl_fill(stream, on_device, "\1", 1, 1) && !omprtl_copy_to_host(stream, &host, on_device, sizeof host));
    CHECK(!omprtl_stream_synchronize(stream) && host == 1);
}

int main(int argc, char **argv) {
    omprtl_module *module;
    void *from_api;
    long mapped = 0, *from_openmp = omp_target_alloc(sizeof(long), 0);
    CHECK(!omprtl_module_load_file(0, "plain.co", &module) && !omprtl_module_find_kernel(module, "add_offset", &add_offset));
    CHECK(!omprtl_stream_create(0, &stream) && !omprtl_allocate(0, OMPRTL_MEMORY_DEVICE, sizeof(long), &from_api));
    share(from_api);
    share(from_openmp);
#pragma omp target data map(mapped) use_device_addr(mapped)
    share(&mapped);
    CHECK(mapped == 1);
    CHECK(omprtl_copy_to_host(stream, from_openmp, from_openmp, 8) == OMPRTL_ERROR_INVALID_ARGUMENT);
    CHECK(omprtl_free(from_openmp) == OMPRTL_ERROR_INVALID_ARGUMENT);

    if (argc == 1) {
        omp_target_free(from_openmp, 0);
        CHECK(!omprtl_free(from_api) && !omprtl_stream_destroy(stream) && !omprtl_module_unload(module));
    } else if (!strcmp(argv[1], "api-fault")) {
        CHECK(add_with_api(NULL) == OMPRTL_ERROR_FAULT);
        puts(omprtl_last_error());
    } else {
        double_with_openmp(NULL);
    }
    return 0;
}
