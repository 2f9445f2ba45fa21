#include "backend.h"
#include <err.h>
#include <omprtl_amdgpu.h>

static omprtl_stream *stream;
static const omprtl_kernel *kernel;
static void *data;

static void check(omprtl_status status) {
    if (status != OMPRTL_SUCCESS) errx(1, "%s", omprtl_last_error());
}

void set_up(const char *image, size_t size) {
    omprtl_code_object *object;
    omprtl_module *module;
    check(omprtl_code_object_open_memory(image, size, &object));
    check(omprtl_module_load(0, object, &module));
    check(omprtl_module_find_kernel(module, "scale", &kernel));
    check(omprtl_stream_create(0, &stream));
    check(omprtl_allocate(0, OMPRTL_MEMORY_DEVICE, COPY_BYTES, &data));
}

void launch(void) {
    float factor = 1;
    unsigned count = COPY_BYTES / sizeof(float);
    omprtl_argument arguments[] = {OMPRTL_POINTER(data), OMPRTL_VALUE(factor), OMPRTL_VALUE(count)};
    check(omprtl_launch(stream, kernel, (omprtl_dim3){1, 1, 1}, (omprtl_dim3){64, 1, 1}, 0, arguments, 3));
}

void copy_to_device(const void *source) { check(omprtl_copy_to_device(stream, data, source, COPY_BYTES)); }
void copy_to_host(void *destination) { check(omprtl_copy_to_host(stream, destination, data, COPY_BYTES)); }
void synchronize(void) { check(omprtl_stream_synchronize(stream)); }
