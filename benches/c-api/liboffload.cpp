extern "C" {
#include "backend.h"
}
#include <err.h>
#include <offload/OffloadAPI.h>

static ol_device_handle_t gpu, host;
static ol_queue_handle_t queue;
static ol_symbol_handle_t kernel;
static void *data;

static void check(ol_result_t result) {
    if (result) errx(1, "%s", result->Details);
}

static bool note_device(ol_device_handle_t device, void *) {
    ol_platform_handle_t platform;
    ol_platform_backend_t backend;
    check(olGetDeviceInfo(device, OL_DEVICE_INFO_PLATFORM, sizeof platform, &platform));
    check(olGetPlatformInfo(platform, OL_PLATFORM_INFO_BACKEND, sizeof backend, &backend));
    if (backend == OL_PLATFORM_BACKEND_AMDGPU && !gpu) gpu = device;
    if (backend == OL_PLATFORM_BACKEND_HOST) host = device;
    return true;
}

void set_up(const char *image, size_t size) {
    ol_program_handle_t program;
    check(olInit());
    check(olIterateDevices(note_device, nullptr));
    check(olCreateProgram(gpu, image, size, &program));
    check(olGetSymbol(program, "scale", OL_SYMBOL_KIND_KERNEL, &kernel));
    check(olCreateQueue(gpu, &queue));
    check(olMemAlloc(gpu, OL_ALLOC_TYPE_DEVICE, COPY_BYTES, &data));
}

void launch() {
    struct {
        void *data;
        float factor;
        unsigned count;
    } arguments = {data, 1, COPY_BYTES / sizeof(float)};
    ol_kernel_launch_size_args_t size = {1, {1, 1, 1}, {64, 1, 1}, 0};
    check(olLaunchKernel(queue, gpu, kernel, &arguments, sizeof arguments, &size));
}

void copy_to_device(const void *source) { check(olMemcpy(queue, data, gpu, source, host, COPY_BYTES)); }
void copy_to_host(void *destination) { check(olMemcpy(queue, destination, host, data, gpu, COPY_BYTES)); }
void synchronize() { check(olSyncQueue(queue)); }
