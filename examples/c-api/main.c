// Runs saxpy from a code object on the first GPU.
#include <omprtl_amdgpu.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 100000, GROUP_SIZE = 256 };

static void check(omprtl_status status) {
    if (status != OMPRTL_SUCCESS) {
        fprintf(stderr, "%s: %s\n", omprtl_status_name(status), omprtl_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    static float x[N], y[N];
    for (int i = 0; i < N; i++) x[i] = (float)i, y[i] = 1;

    omprtl_device_info device;
    omprtl_module *module;
    const omprtl_kernel *saxpy;
    omprtl_stream *stream;
    void *device_x, *device_y;
    check(omprtl_device_get_info(0, &device, sizeof device));
    check(omprtl_module_load_file(0, argc > 1 ? argv[1] : SAXPY_CODE_OBJECT, &module));
    check(omprtl_module_find_kernel(module, "saxpy", &saxpy));
    check(omprtl_stream_create(0, &stream));
    check(omprtl_allocate(0, OMPRTL_MEMORY_DEVICE, sizeof x, &device_x));
    check(omprtl_allocate(0, OMPRTL_MEMORY_DEVICE, sizeof y, &device_y));

    unsigned n = N;
    float a = 2;
    omprtl_argument arguments[] = {OMPRTL_VALUE(n), OMPRTL_VALUE(a), OMPRTL_POINTER(device_x), OMPRTL_POINTER(device_y)};
    omprtl_dim3 groups = {(N + GROUP_SIZE - 1) / GROUP_SIZE, 1, 1}, group_size = {GROUP_SIZE, 1, 1};
    check(omprtl_copy_to_device(stream, device_x, x, sizeof x));
    check(omprtl_copy_to_device(stream, device_y, y, sizeof y));
    check(omprtl_launch(stream, saxpy, groups, group_size, 0, arguments, 4));
    check(omprtl_copy_to_host(stream, y, device_y, sizeof y));
    check(omprtl_stream_synchronize(stream));

    int wrong = 0;
    for (int i = 0; i < N; i++) wrong += y[i] != (float)(2 * i + 1);
    printf("saxpy on %s: %d of %d results are right\n", device.processor, N - wrong, N);

    check(omprtl_free(device_x));
    check(omprtl_free(device_y));
    check(omprtl_stream_destroy(stream));
    check(omprtl_module_unload(module));
    return wrong != 0;
}
