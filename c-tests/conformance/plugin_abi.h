/* The interface between libomptarget 16 to 18 and a plugin, declared apart from the library. */
#include <stddef.h>
#include <stdint.h>

typedef struct {
    void *address;
    const char *name;
    size_t size;
    int32_t flags, data;
} entry;

typedef struct {
    entry *begin, *end;
} entry_table;

typedef struct {
    const char *start, *end;
    entry_table entries;
} device_image;

typedef struct {
    int32_t image_count;
    device_image *images;
    entry_table entries;
} binary_descriptor;

typedef struct {
    void *queue;
} async_info;

typedef struct {
    void *context, *device;
} interop_device;

typedef struct {
    uint32_t version, count;
    void *mapping_arrays[6];
    uint64_t trip_count, flags;
    uint32_t teams[3], thread_limit[3], dynamic_lds_bytes;
} kernel_arguments;

int32_t __tgt_rtl_init_plugin(void);
int32_t __tgt_rtl_deinit_plugin(void);
int32_t __tgt_rtl_number_of_devices(void);
int32_t __tgt_rtl_set_device_offset(int32_t);
int64_t __tgt_rtl_init_requires(int64_t);
int32_t __tgt_rtl_init_device(int32_t);
int32_t __tgt_rtl_deinit_device(int32_t);
int32_t __tgt_rtl_use_auto_zero_copy(int32_t);
void __tgt_rtl_set_info_flag(uint32_t);
void __tgt_rtl_print_device_info(int32_t);
int32_t __tgt_rtl_init_device_info(int32_t, interop_device *, const char **);

int32_t __tgt_rtl_is_valid_binary(device_image *);
int32_t __tgt_rtl_is_valid_binary_info(device_image *, const char **);
int32_t __tgt_rtl_supports_empty_images(void);
int32_t __tgt_rtl_register_lib(binary_descriptor *);
int32_t __tgt_rtl_unregister_lib(binary_descriptor *);
/* Up to 17 it takes two arguments and gives an entry_table. In 18 it gives a 32-bit status. */
uintptr_t __tgt_rtl_load_binary(int32_t, device_image *, void **);
int32_t __tgt_rtl_get_global(void *, uint64_t, const char *, void **);
int32_t __tgt_rtl_get_function(void *, const char *, void **);

void *__tgt_rtl_data_alloc(int32_t, int64_t, void *, int32_t);
int32_t __tgt_rtl_data_delete(int32_t, void *, int32_t);
int32_t __tgt_rtl_data_lock(int32_t, void *, int64_t, void **);
int32_t __tgt_rtl_data_unlock(int32_t, void *);
int32_t __tgt_rtl_data_notify_mapped(int32_t, void *, int64_t);
int32_t __tgt_rtl_data_notify_unmapped(int32_t, void *);
int32_t __tgt_rtl_data_submit(int32_t, void *, void *, int64_t);
int32_t __tgt_rtl_data_submit_async(int32_t, void *, void *, int64_t, async_info *);
int32_t __tgt_rtl_data_retrieve(int32_t, void *, void *, int64_t);
int32_t __tgt_rtl_data_retrieve_async(int32_t, void *, void *, int64_t, async_info *);
int32_t __tgt_rtl_is_data_exchangable(int32_t, int32_t);
int32_t __tgt_rtl_data_exchange(int32_t, void *, int32_t, void *, int64_t);
int32_t __tgt_rtl_data_exchange_async(int32_t, void *, int32_t, void *, int64_t, async_info *);

int32_t __tgt_rtl_launch_kernel(int32_t, void *, void **, ptrdiff_t *, kernel_arguments *, async_info *);
int32_t __tgt_rtl_synchronize(int32_t, async_info *);
int32_t __tgt_rtl_query_async(int32_t, async_info *);
int32_t __tgt_rtl_init_async_info(int32_t, async_info **);
int32_t __tgt_rtl_release_async_info(int32_t, async_info *);
int32_t __tgt_rtl_create_event(int32_t, void **);
int32_t __tgt_rtl_destroy_event(int32_t, void *);
int32_t __tgt_rtl_record_event(int32_t, void *, async_info *);
int32_t __tgt_rtl_wait_event(int32_t, void *, async_info *);
int32_t __tgt_rtl_sync_event(int32_t, void *);
