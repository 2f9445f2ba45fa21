/* The __tgt_rtl_* functions, driven as libomptarget 16 and 18 drive them. */
#include "check.h"
#include "plugin_abi.h"
#include <unistd.h>

enum { NO_SUCH_DEVICE = 2, DEFAULT_KIND = 3, INFO_LAUNCHES = 16 };

static long host_offset;
static entry entries[] = {{&host_offset, "offset", sizeof host_offset, 0, 0}, {entries, "add_offset", 0, 0, 0}};

/* Between these two, what is written to a descriptor goes to a file. */
static FILE *captured;
static int saved;

static void start_capture(int descriptor) {
    fflush(NULL);
    captured = tmpfile(), saved = dup(descriptor);
    dup2(fileno(captured), descriptor);
}

static bool printed(int descriptor, const char *part) {
    static char text[8192];
    dup2(saved, descriptor), close(saved);
    rewind(captured);
    text[fread(text, 1, sizeof text - 1, captured)] = '\0';
    fclose(captured);
    return contains(text, part);
}

#define PRINTS(descriptor, call, part, outcome) \
    check((start_capture(descriptor), call, printed(descriptor, part)), outcome, #call, __FILE__, __LINE__)

static device_image read_image(const char *path) {
    size_t size;
    const char *bytes = read_file(path, &size);
    return (device_image){bytes, bytes + size, {entries, entries + COUNT(entries)}};
}

static void check_devices(void) {
    SUCCEEDS(__tgt_rtl_init_plugin() == 0);
    SUCCEEDS(__tgt_rtl_number_of_devices() == 2);
    SUCCEEDS(__tgt_rtl_set_device_offset(0) == 0);
    REFUSES(__tgt_rtl_set_device_offset(-1) != 0);
    SUCCEEDS(__tgt_rtl_init_requires(1) == 0);
    SUCCEEDS(__tgt_rtl_init_device(0) == 0);
    REFUSES(__tgt_rtl_init_device(NO_SUCH_DEVICE) != 0);
    REFUSES(__tgt_rtl_init_device(-1) != 0);
    SUCCEEDS(__tgt_rtl_use_auto_zero_copy(0) == 1);
    REFUSES(__tgt_rtl_use_auto_zero_copy(1) == 0);
    PRINTS(1, __tgt_rtl_print_device_info(0), "gfx90a", "success");
    PRINTS(2, __tgt_rtl_print_device_info(NO_SUCH_DEVICE), "there is no device 2", "failure");

    interop_device interop = {NULL, NULL};
    const char *message;
    SUCCEEDS(__tgt_rtl_init_device_info(0, &interop, &message) == 0 && interop.device != NULL);
    REFUSES(__tgt_rtl_init_device_info(NO_SUCH_DEVICE, &interop, &message) != 0 && *message);
}

static void check_validity(device_image *image) {
    const char *arch = "gfx90a";
    device_image other_gpu = read_image("v4.co"), truncated = *image;
    truncated.end -= 100;
    SUCCEEDS(__tgt_rtl_supports_empty_images() == 0);
    REFUSES(__tgt_rtl_is_valid_binary(&other_gpu) == 0);
    REFUSES(__tgt_rtl_is_valid_binary(NULL) == 0);
    REFUSES(__tgt_rtl_is_valid_binary_info(&truncated, &arch) == 0);
    SUCCEEDS(__tgt_rtl_is_valid_binary(image) != 0);
    SUCCEEDS(__tgt_rtl_is_valid_binary_info(image, &arch) != 0);
    free((char *)other_gpu.start);
}

static void check_memory(void) {
    long sent[2] = {11, 22}, seen[2] = {0, 0};
    long *first = __tgt_rtl_data_alloc(0, sizeof sent, NULL, DEFAULT_KIND), *second;
    SUCCEEDS(__tgt_rtl_data_alloc(1, 0, NULL, DEFAULT_KIND) == NULL && first != NULL);
    REFUSES(__tgt_rtl_data_alloc(0, (int64_t)1 << 50, NULL, DEFAULT_KIND) == NULL);
    REFUSES(__tgt_rtl_data_alloc(0, 8, NULL, 99) == NULL);
    second = __tgt_rtl_data_alloc(1, sizeof sent, NULL, DEFAULT_KIND);

    void *pinned = NULL;
    SUCCEEDS(__tgt_rtl_data_lock(0, sent, sizeof sent, &pinned) == 0 && pinned != NULL);
    SUCCEEDS(__tgt_rtl_data_notify_mapped(0, sent, sizeof sent) == 0);
    SUCCEEDS(__tgt_rtl_is_data_exchangable(0, 1) != 0);
    SUCCEEDS(__tgt_rtl_data_submit(0, first, sent, sizeof sent) == 0);
    SUCCEEDS(__tgt_rtl_data_exchange(0, first, 1, second, sizeof sent) == 0);
    async_info async = {NULL};
    SUCCEEDS(__tgt_rtl_data_exchange_async(0, first, 1, second + 1, sizeof(long), &async) == 0);
    SUCCEEDS(__tgt_rtl_synchronize(0, &async) == 0 && async.queue == NULL);
    SUCCEEDS(__tgt_rtl_data_retrieve(1, seen, second, sizeof seen) == 0 && seen[0] == 11 && seen[1] == 11);
    SUCCEEDS(__tgt_rtl_data_notify_unmapped(0, sent) == 0);
    SUCCEEDS(__tgt_rtl_data_unlock(0, sent) == 0);

    REFUSES(__tgt_rtl_data_lock(0, NULL, 8, &pinned) != 0);
    REFUSES(__tgt_rtl_data_unlock(0, sent) != 0);
    REFUSES(__tgt_rtl_data_notify_mapped(NO_SUCH_DEVICE, sent, 8) != 0);
    REFUSES(__tgt_rtl_data_notify_unmapped(NO_SUCH_DEVICE, sent) != 0);
    REFUSES(__tgt_rtl_is_data_exchangable(0, NO_SUCH_DEVICE) == 0);
    REFUSES(__tgt_rtl_data_submit(0, NULL, sent, 8) != 0);
    REFUSES(__tgt_rtl_data_retrieve(0, seen, first, -8) != 0);
    REFUSES(__tgt_rtl_data_exchange(0, first, NO_SUCH_DEVICE, second, 8) != 0);
    REFUSES(__tgt_rtl_data_submit_async(NO_SUCH_DEVICE, first, sent, 8, &async) != 0);
    REFUSES(__tgt_rtl_data_retrieve_async(0, NULL, first, 8, &async) != 0);
    REFUSES(__tgt_rtl_data_exchange_async(0, NULL, 1, second, 8, &async) != 0);
    SUCCEEDS(__tgt_rtl_synchronize(0, &async) == 0);

    SUCCEEDS(__tgt_rtl_data_delete(0, first, DEFAULT_KIND) == 0);
    SUCCEEDS(__tgt_rtl_data_delete(1, second, DEFAULT_KIND) == 0);
    REFUSES(__tgt_rtl_data_delete(0, first, DEFAULT_KIND) != 0);
}

/* The copy in goes on one queue, and the kernel and the copy back on another. */
static void check_region(void *kernel, void *offset) {
    long values[3] = {1, 2, 3}, thousand = 1000;
    void *event, *device = __tgt_rtl_data_alloc(0, sizeof values, NULL, DEFAULT_KIND);
    void *pointers[] = {device, (void *)20};
    ptrdiff_t offsets[] = {sizeof(long), 0};
    kernel_arguments launch = {.version = 2, .count = 2, .teams = {1}, .thread_limit = {2}};
    async_info *copier, runner = {NULL};

    SUCCEEDS(__tgt_rtl_init_async_info(0, &copier) == 0);
    SUCCEEDS(__tgt_rtl_create_event(0, &event) == 0);
    SUCCEEDS(__tgt_rtl_data_submit_async(0, offset, &thousand, sizeof thousand, copier) == 0);
    SUCCEEDS(__tgt_rtl_data_submit_async(0, device, values, sizeof values, copier) == 0);
    SUCCEEDS(__tgt_rtl_record_event(0, event, copier) == 0);
    SUCCEEDS(__tgt_rtl_wait_event(0, event, &runner) == 0);
    SUCCEEDS(__tgt_rtl_launch_kernel(0, kernel, pointers, offsets, &launch, &runner) == 0);
    CALL(__tgt_rtl_set_info_flag(INFO_LAUNCHES));
    PRINTS(2, __tgt_rtl_launch_kernel(0, kernel, pointers, offsets, &launch, &runner), "1 blocks and 2 threads", "success");
    CALL(__tgt_rtl_set_info_flag(0));
    SUCCEEDS(__tgt_rtl_data_retrieve_async(0, values, device, sizeof values, &runner) == 0);
    SUCCEEDS(__tgt_rtl_sync_event(0, event) == 0);
    SUCCEEDS(__tgt_rtl_query_async(0, &runner) == 0);
    while (runner.queue) CHECK(__tgt_rtl_query_async(0, &runner) == 0);
    CHECK(values[0] == 1 && values[1] == 2042 && values[2] == 2043);

    launch.count = 3;
    REFUSES(__tgt_rtl_launch_kernel(0, kernel, NULL, NULL, &launch, &runner) != 0);
    REFUSES(__tgt_rtl_launch_kernel(0, NULL, pointers, offsets, &launch, &runner) != 0);
    REFUSES(__tgt_rtl_record_event(0, NULL, &runner) != 0);
    REFUSES(__tgt_rtl_wait_event(0, NULL, &runner) != 0);
    REFUSES(__tgt_rtl_sync_event(0, NULL) != 0);
    REFUSES(__tgt_rtl_create_event(0, NULL) != 0);
    REFUSES(__tgt_rtl_destroy_event(0, NULL) != 0);
    REFUSES(__tgt_rtl_synchronize(0, NULL) != 0);
    REFUSES(__tgt_rtl_query_async(NO_SUCH_DEVICE, &runner) != 0);
    REFUSES(__tgt_rtl_init_async_info(0, NULL) != 0);
    REFUSES(__tgt_rtl_release_async_info(0, NULL) != 0);
    SUCCEEDS(__tgt_rtl_synchronize(0, &runner) == 0);
    SUCCEEDS(__tgt_rtl_release_async_info(0, copier) == 0);
    SUCCEEDS(__tgt_rtl_destroy_event(0, event) == 0);
    SUCCEEDS(__tgt_rtl_data_delete(0, device, DEFAULT_KIND) == 0);
}

static device_image begin(const char *host_version) {
    simulate("gfx90a:xnack+,gfx1030");
    setenv("OMPRTL_LIBOMPTARGET_VERSION", host_version, 1);
    setenv("OMPX_APU_MAPS", "1", 1);
    device_image image = read_image("plain.co");
    check_devices();
    check_validity(&image);
    check_memory();
    return image;
}

void test_plugin_16(void) {
    device_image image = begin("16");
    binary_descriptor library = {1, &image, image.entries};
    SUCCEEDS(__tgt_rtl_register_lib(&library) == 0);
    REFUSES(__tgt_rtl_load_binary(0, NULL, NULL) == 0);
    /* The third argument is whatever was left in the register. */
    entry_table *table = (entry_table *)__tgt_rtl_load_binary(0, &image, (void **)1);
    CHECK(table != NULL && table->end - table->begin == 2);
    check_region(table->begin[1].address, table->begin[0].address);

    SUCCEEDS(__tgt_rtl_deinit_plugin() == 0);
    SUCCEEDS(__tgt_rtl_unregister_lib(&library) == 0);
    REFUSES(__tgt_rtl_unregister_lib(NULL) != 0);
    SUCCEEDS(__tgt_rtl_deinit_device(0) == 0);
    REFUSES(__tgt_rtl_deinit_device(NO_SUCH_DEVICE) != 0);
    free((char *)image.start);
}

void test_plugin_18(void) {
    device_image image = begin("18");
    void *binary, *kernel, *offset;
    REFUSES(__tgt_rtl_load_binary(NO_SUCH_DEVICE, &image, &binary) != 0);
    SUCCEEDS(__tgt_rtl_load_binary(0, &image, &binary) == 0);
    free((char *)image.start);
    REFUSES(__tgt_rtl_get_global(binary, 4, "offset", &offset) != 0);
    REFUSES(__tgt_rtl_get_function(binary, "missing", &kernel) != 0);
    SUCCEEDS(__tgt_rtl_get_global(binary, sizeof(long), "offset", &offset) == 0);
    SUCCEEDS(__tgt_rtl_get_function(binary, "add_offset", &kernel) == 0);
    check_region(kernel, offset);
}

void test_plugin_without_host(void) {
    SUCCEEDS(__tgt_rtl_init_plugin() == 0);
    PRINTS(2, __tgt_rtl_number_of_devices(), "libomptarget 16, 17 and 18", "failure");
    REFUSES(__tgt_rtl_number_of_devices() == 0);
}
