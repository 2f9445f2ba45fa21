/* Devices, the log, and loading. */
#include "check.h"

void test_no_device(void) {
    setenv("OMPRTL_HSA_LIBRARY", "/nonexistent/libhsa.so", 1);
    uint32_t count = 7;
    omprtl_stream *stream;
    FAILS(omprtl_device_count(&count), NO_DEVICE, "/nonexistent/libhsa.so");
    FAILS(omprtl_stream_create(0, &stream), NO_DEVICE, "OMPRTL_HSA_LIBRARY");
    CHECK(count == 7);
}

static void keep(const char *message, void *buffer) { snprintf(buffer, 256, "%s", message); }

static void check_descriptions(void) {
    omprtl_device_info info;
    OK(omprtl_device_get_info(0, &info, sizeof info));
    CHECK(strcmp(info.processor, "gfx90a") == 0 && contains(info.target_id, ":xnack+") && info.unified_memory);
    CHECK(info.wavefront_size == 64 && info.lds_bytes == 65536 && info.max_workgroup_size == 1024);
    CHECK(info.compute_units > 0 && info.memory_bytes > 0 && strcmp(info.vendor_name, "AMD") == 0);
    OK(omprtl_device_get_info(1, &info, sizeof info));
    CHECK(strcmp(info.target_id, "gfx1100") == 0 && info.wavefront_size == 32 && !info.unified_memory);
    FAILS(omprtl_device_get_info(2, &info, sizeof info), NO_DEVICE, "there is no device 2");

    const char *text;
    OK(omprtl_device_get_text(1, &text));
    CHECK(contains(text, "Wavefront Size") && contains(text, "gfx1100"));
    OK(omprtl_device_get_json(1, &text));
    CHECK(text[0] == '{' && contains(text, "\"wavefront_size\": 32"));
    FAILS(omprtl_device_get_text((uint32_t)-1, &text), NO_DEVICE, "from 0 to 1");
    INVALID(omprtl_device_get_json(0, NULL), "json is NULL");

    omprtl_grid_values_t values;
    OK(omprtl_device_get_grid_values(1, &values, sizeof values));
    CHECK(values.warp_size == 32 && values.warp_size_log2_mask_l == 31);
    INVALID(omprtl_device_get_grid_values(1, NULL, sizeof values), "is NULL");
}

static void check_loading(void) {
    omprtl_code_object *object;
    omprtl_module *module;
    OK(omprtl_code_object_open_file("v5.co", &object));
    OK(omprtl_code_object_fits_device(object, 0));
    FAILS(omprtl_code_object_fits_device(object, 1), INCOMPATIBLE, "the image is for gfx90a, but the device is gfx1100");
    FAILS(omprtl_module_load(1, object, &module), INCOMPATIBLE, "--offload-arch=gfx1100");
    INVALID(omprtl_module_load(0, NULL, &module), "code_object is NULL");
    FAILS(omprtl_module_load_file(0, "missing.co", &module), FILE, "missing.co");
    OK(omprtl_module_load(0, object, &module));
    omprtl_code_object_close(object);

    const omprtl_kernel *kernel = find_kernel(module, "reverse");
    CHECK(kernel == find_kernel(module, "reverse"));
    omprtl_kernel_info info;
    OK(omprtl_kernel_get_info(kernel, &info, sizeof info));
    CHECK(info.lds_bytes == 512 && info.required_workgroup_size[0] == 128);
    FAILS(omprtl_module_find_kernel(module, "primes", &kernel), NOT_FOUND, "primes");

    void *address;
    size_t size;
    omprtl_memory_info memory;
    OK(omprtl_module_find_global(module, "primes", &address, &size));
    CHECK(size == 3 * sizeof(int));
    FAILS(omprtl_module_find_global(module, "squares", &address, NULL), NOT_FOUND, "squares; clang hides");
    OK(omprtl_memory_get_info(address, &memory, sizeof memory));
    INVALID(omprtl_free(address), "omprtl_allocate");
    OK(omprtl_module_unload(module));
    FAILS(omprtl_memory_get_info(address, &memory, sizeof memory), NOT_FOUND, "is not in memory");
    OK(omprtl_module_unload(NULL));
}

void test_devices(void) {
    simulate("gfx90a:xnack+,gfx1100");
    setenv("LIBOMPTARGET_STACK_SIZE", "plenty", 1);
    char warning[256] = "";
    CALL(omprtl_set_log_callback(keep, warning));
    uint32_t count;
    OK(omprtl_device_count(&count));
    CHECK(count == 2 && contains(warning, "LIBOMPTARGET_STACK_SIZE"));
    INVALID(omprtl_device_count(NULL), "count is NULL");
    CALL(omprtl_set_log_callback(NULL, NULL));

    check_descriptions();
    check_loading();
}
