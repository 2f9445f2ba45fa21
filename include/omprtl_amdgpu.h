/* omprtl: load and run kernels on AMD GPUs. Generated from src/capi; do not edit.
 *
 * Errors     Functions return OMPRTL_SUCCESS or an error, and omprtl_last_error() then has the
 *            message. Outputs are written only on success. A NULL pointer is an error unless the
 *            function says otherwise. The library never exits the process or prints unasked.
 * Ownership  What you open, create, load, allocate or pin is yours until you close, destroy,
 *            unload, free or unpin it. The first four accept NULL. Kernels and strings are
 *            borrowed from the handle that gave them.
 * Threads    Any function may be called from any thread, and handles may be shared. Nothing may
 *            use a handle while, or after, it is released.
 * Order      Copies, fills and launches return before they have run, and run in the order of
 *            their stream. Leave their host buffers alone until the stream, or an event recorded
 *            after them, has been waited for.
 * Growth     Functions that fill a struct also take its size, so that later releases can add
 *            fields. Fields that this release does not know are set to zero.
 */

#ifndef OMPRTL_AMDGPU_H
#define OMPRTL_AMDGPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "omprtl_grid_values.h"

#define OMPRTL_VERSION_MAJOR 0
#define OMPRTL_VERSION_MINOR 1
#define OMPRTL_VERSION_PATCH 0

/* Initialisers for omprtl_argument:
 *   omprtl_argument arguments[] = {OMPRTL_VALUE(count), OMPRTL_POINTER(data), OMPRTL_LOCAL(1024)};
 */
#define OMPRTL_VALUE(variable) {OMPRTL_ARGUMENT_VALUE, sizeof(variable), &(variable)}
#define OMPRTL_POINTER(address) {OMPRTL_ARGUMENT_POINTER, sizeof(void *), (address)}
#define OMPRTL_LOCAL(bytes) {OMPRTL_ARGUMENT_LOCAL, (size_t)(bytes), NULL}

enum omprtl_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  OMPRTL_SUCCESS = 0,
  // A NULL pointer, an unknown address, or kernel arguments that do not match the kernel.
  OMPRTL_ERROR_INVALID_ARGUMENT = 1,
  // There is no usable HSA library or no GPU, or no device has that number.
  OMPRTL_ERROR_NO_DEVICE = 2,
  // The bytes are not a well-formed code object.
  OMPRTL_ERROR_INVALID_IMAGE = 3,
  // The code object is sound, but the device or its ROCm cannot run it.
  OMPRTL_ERROR_INCOMPATIBLE = 4,
  // There is no such kernel, variable, argument or allocation, or that figure is not known.
  OMPRTL_ERROR_NOT_FOUND = 5,
  OMPRTL_ERROR_OUT_OF_MEMORY = 6,
  // A launch asks for more than the kernel or the device allows.
  OMPRTL_ERROR_LIMIT = 7,
  // A kernel faulted or trapped. Its device stays unusable in this process.
  OMPRTL_ERROR_FAULT = 8,
  // This process was forked after its parent had used a GPU.
  OMPRTL_ERROR_FORKED = 9,
  // An HSA call failed in another way.
  OMPRTL_ERROR_HSA = 10,
  // A file could not be read.
  OMPRTL_ERROR_FILE = 11,
  // A bug in this library.
  OMPRTL_ERROR_INTERNAL = 12,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum omprtl_status omprtl_status;
#else
typedef uint32_t omprtl_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

enum omprtl_argument_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // A number or struct, passed by value.
  OMPRTL_ARGUMENT_VALUE = 1,
  // An address.
  OMPRTL_ARGUMENT_POINTER = 2,
  // LDS that is sized at launch, such as a `local` pointer in OpenCL C.
  OMPRTL_ARGUMENT_LOCAL = 3,
  // Supplied by this library.
  OMPRTL_ARGUMENT_HIDDEN = 4,
  // An image, sampler, pipe or queue. Pass it as a value or a pointer.
  OMPRTL_ARGUMENT_OTHER = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum omprtl_argument_kind omprtl_argument_kind;
#else
typedef uint32_t omprtl_argument_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The resource that keeps more wavefronts from fitting.
enum omprtl_limiter
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  OMPRTL_LIMITER_NONE = 0,
  OMPRTL_LIMITER_VGPRS = 1,
  OMPRTL_LIMITER_SGPRS = 2,
  OMPRTL_LIMITER_LDS = 3,
  OMPRTL_LIMITER_WORKGROUP_SIZE = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum omprtl_limiter omprtl_limiter;
#else
typedef uint32_t omprtl_limiter;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

enum omprtl_memory_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // On one GPU, out of the CPU's reach.
  OMPRTL_MEMORY_DEVICE = 1,
  // On the host, copied from and to without staging.
  OMPRTL_MEMORY_PINNED = 2,
  // Used by the CPU and by kernels on all GPUs, at one address.
  OMPRTL_MEMORY_SHARED = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum omprtl_memory_kind omprtl_memory_kind;
#else
typedef uint32_t omprtl_memory_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// An image that has been read but not loaded. It needs neither a GPU nor HSA.
typedef struct omprtl_code_object omprtl_code_object;

// A point in a stream's work. One that was never recorded is complete.
typedef struct omprtl_event omprtl_event;

// A kernel, borrowed from a code object or a module.
typedef struct omprtl_kernel omprtl_kernel;

// A code object that is loaded on one device.
typedef struct omprtl_module omprtl_module;

// Work on one device that runs in order. Different streams may overlap.
typedef struct omprtl_stream omprtl_stream;

typedef struct omprtl_code_object_info {
  // Such as "gfx90a" or "gfx90a:xnack+".
  const char *target_id;
  // 4, 5 or 6.
  uint32_t version;
  uint32_t kernel_count;
} omprtl_code_object_info;

// The main facts of a device. What it would not tell is 0 or "". Strings last as long as the process.
typedef struct omprtl_device_info {
  // Such as "gfx90a:sramecc+:xnack-".
  const char *target_id;
  // Such as "gfx90a".
  const char *processor;
  const char *product_name;
  const char *vendor_name;
  const char *uuid;
  uint64_t memory_bytes;
  // The most LDS for one work-group.
  uint32_t lds_bytes;
  uint32_t compute_units;
  uint32_t simds_per_compute_unit;
  uint32_t max_waves_per_compute_unit;
  uint32_t wavefront_size;
  uint32_t max_clock_mhz;
  uint32_t max_workgroup_size;
  uint32_t max_workgroup_dimensions[3];
  // In work-items.
  uint32_t max_grid_dimensions[3];
  // Whether kernels can use any host address.
  bool unified_memory;
} omprtl_device_info;

typedef struct omprtl_kernel_info {
  // The symbol, still mangled.
  const char *name;
  uint32_t wavefront_size;
  // Fixed LDS for each work-group.
  uint32_t lds_bytes;
  // Fixed scratch memory for each work-item.
  uint32_t scratch_bytes;
  // Whether the stack can grow past `scratch_bytes`.
  bool dynamic_stack;
  // If false, the fields below are 0.
  bool has_metadata;
  // The arguments that a launch passes. The hidden ones follow them.
  uint32_t argument_count;
  uint32_t hidden_argument_count;
  uint32_t kernarg_bytes;
  uint32_t max_workgroup_size;
  // All 0 if any size will do.
  uint32_t required_workgroup_size[3];
  uint32_t sgprs;
  // On gfx90a and its successors this includes `agprs`.
  uint32_t vgprs;
  uint32_t agprs;
  uint32_t sgpr_spills;
  uint32_t vgpr_spills;
} omprtl_kernel_info;

typedef struct omprtl_argument_info {
  // "" if the compiler left it out.
  const char *name;
  // "" if the compiler left it out.
  const char *type_name;
  // As in the metadata, such as "global_buffer" or "hidden_block_count_x".
  const char *value_kind;
  omprtl_argument_kind kind;
  uint32_t offset;
  uint32_t size;
} omprtl_argument_info;

typedef struct omprtl_occupancy {
  // An upper bound, as the compiler counts it. 0 if no work-group fits.
  uint32_t waves_per_simd;
  uint32_t max_waves_per_simd;
  omprtl_limiter limited_by;
} omprtl_occupancy;

// Sizes in three dimensions. Unused ones are 1.
typedef struct omprtl_dim3 {
  uint32_t x;
  uint32_t y;
  uint32_t z;
} omprtl_dim3;

// One argument of a launch. Make it with OMPRTL_VALUE, OMPRTL_POINTER or OMPRTL_LOCAL.
typedef struct omprtl_argument {
  omprtl_argument_kind kind;
  // The size of the value, or the bytes of LDS.
  size_t size;
  // Where the value is, or the pointer itself.
  const void *data;
} omprtl_argument;

// Receives a warning. It may run on any thread, and must not call this library.
typedef void (*omprtl_log_callback)(const char *message, void *context);

typedef struct omprtl_memory_info {
  void *base;
  size_t size;
  omprtl_memory_kind kind;
  // The device that it was allocated on; 0 for the user's pinned memory.
  uint32_t device;
} omprtl_memory_info;

// Receives the status of the work before it. Calls on its own stream fail.
typedef void (*omprtl_host_function)(omprtl_status status, void *context);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Reads a code object of version 4, 5 or 6, bare or in an OpenMP offload container. The bytes
// are copied. Fails with OMPRTL_ERROR_INVALID_IMAGE.
omprtl_status omprtl_code_object_open_memory(const void *bytes,
                                             size_t size,
                                             struct omprtl_code_object **code_object);

// The same from a file. Also fails with OMPRTL_ERROR_FILE.
omprtl_status omprtl_code_object_open_file(const char *path,
                                           struct omprtl_code_object **code_object);

// Releases the code object and its kernels. Modules that were loaded from it live on.
void omprtl_code_object_close(struct omprtl_code_object *code_object);

// Fills `info`, whose sizeof is `size`. This and the next two functions read the metadata, and
// fail with OMPRTL_ERROR_INVALID_IMAGE if it is malformed.
omprtl_status omprtl_code_object_get_info(const struct omprtl_code_object *code_object,
                                          struct omprtl_code_object_info *info,
                                          size_t size);

// The kernel at `index`, counted from 0. It can be examined, but only a module's can be launched.
omprtl_status omprtl_code_object_get_kernel(const struct omprtl_code_object *code_object,
                                            uint32_t index,
                                            const struct omprtl_kernel **kernel);

// The kernel whose symbol is `name`. Fails with OMPRTL_ERROR_NOT_FOUND.
omprtl_status omprtl_code_object_find_kernel(const struct omprtl_code_object *code_object,
                                             const char *name,
                                             const struct omprtl_kernel **kernel);

// Succeeds if the image was built for the device. Otherwise it fails with
// OMPRTL_ERROR_INCOMPATIBLE, and the message says why and how to rebuild.
omprtl_status omprtl_code_object_fits_device(const struct omprtl_code_object *code_object,
                                             uint32_t device);

// The same without a GPU, for a device that lists the comma-separated target IDs, its own first:
// "gfx90a:sramecc+:xnack-" or "gfx1100,gfx11-generic".
omprtl_status omprtl_code_object_fits_target(const struct omprtl_code_object *code_object,
                                             const char *target_ids);

// Copies from any host memory. In this and the next three functions, device addresses lie in
// memory from omprtl_allocate() or omprtl_module_find_global(), or in what OpenMP or HIP has
// allocated. An unknown address, one on another GPU than the stream's, or an overrun fails with
// OMPRTL_ERROR_INVALID_ARGUMENT. A size of 0 does nothing.
omprtl_status omprtl_copy_to_device(const struct omprtl_stream *stream,
                                    void *destination,
                                    const void *source,
                                    size_t size);

// Copies to any host memory.
omprtl_status omprtl_copy_to_host(const struct omprtl_stream *stream,
                                  void *destination,
                                  const void *source,
                                  size_t size);

// Copies from the stream's GPU to the same or another. The ranges may not overlap.
omprtl_status omprtl_copy_between_devices(const struct omprtl_stream *stream,
                                          void *destination,
                                          const void *source,
                                          size_t size);

// Repeats a pattern of any length over `size` bytes, which are a multiple of that length. The
// pattern has been read when this returns.
omprtl_status omprtl_fill(const struct omprtl_stream *stream,
                          void *destination,
                          const void *pattern,
                          size_t pattern_size,
                          size_t size);

// Counts the GPUs, which are numbered from 0. With none, it fails with OMPRTL_ERROR_NO_DEVICE,
// and the message says why. A process that has only counted them may still fork.
omprtl_status omprtl_device_count(uint32_t *count);

// Fills `info`, whose sizeof is `size`.
omprtl_status omprtl_device_get_info(uint32_t device, struct omprtl_device_info *info, size_t size);

// All that is known of the device, as `llvm-omp-device-info` prints it. The string lasts as long
// as the process.
omprtl_status omprtl_device_get_text(uint32_t device, const char **text);

// The same as a JSON object, with null for what the device would not tell.
omprtl_status omprtl_device_get_json(uint32_t device, const char **json);

// Fills `values`, whose sizeof is `size`, with the table for the device's wavefront size.
omprtl_status omprtl_device_get_grid_values(uint32_t device,
                                            omprtl_grid_values_t *values,
                                            size_t size);

// Makes an event for any device. Only a `timed` one has an elapsed time, and costs a packet.
omprtl_status omprtl_event_create(bool timed, struct omprtl_event **event);

// Streams that already wait for the event are not affected.
void omprtl_event_destroy(struct omprtl_event *event);

// Makes the event stand for all work sent to the stream so far.
omprtl_status omprtl_event_record(const struct omprtl_event *event,
                                  const struct omprtl_stream *stream);

// Makes the stream's later work wait for the event. If that is on another device, this call waits.
omprtl_status omprtl_stream_wait_event(const struct omprtl_stream *stream,
                                       const struct omprtl_event *event);

// Waits for the event's work. Fails with OMPRTL_ERROR_FAULT if a kernel faulted.
omprtl_status omprtl_event_synchronize(const struct omprtl_event *event);

// Tells whether the event's work is done, which counts as having waited for it.
omprtl_status omprtl_event_query(const struct omprtl_event *event, bool *done);

// Waits for two timed events, and gives the time from one to the other on the GPUs' clock.
omprtl_status omprtl_event_elapsed_seconds(const struct omprtl_event *start,
                                           const struct omprtl_event *end,
                                           double *seconds);

// Fills `info`, whose sizeof is `size`.
omprtl_status omprtl_kernel_get_info(const struct omprtl_kernel *kernel,
                                     struct omprtl_kernel_info *info,
                                     size_t size);

// Fills `info`, whose sizeof is `size`, for the argument at `index`. Past the last hidden one it
// fails with OMPRTL_ERROR_NOT_FOUND.
omprtl_status omprtl_kernel_get_argument(const struct omprtl_kernel *kernel,
                                         uint32_t index,
                                         struct omprtl_argument_info *info,
                                         size_t size);

// Fills `occupancy`, whose sizeof is `size`, for work-groups of `workgroup_size`; 0 stands for the
// kernel's largest. Fails with OMPRTL_ERROR_NOT_FOUND without metadata or for an unknown processor.
omprtl_status omprtl_kernel_get_occupancy(const struct omprtl_kernel *kernel,
                                          uint32_t workgroup_size,
                                          uint32_t dynamic_lds_bytes,
                                          struct omprtl_occupancy *occupancy,
                                          size_t size);

// The largest work-group size that gives the kernel its best occupancy. Fails as the function
// above, and with OMPRTL_ERROR_LIMIT if no work-group fits.
omprtl_status omprtl_kernel_suggest_workgroup_size(const struct omprtl_kernel *kernel,
                                                   uint32_t dynamic_lds_bytes,
                                                   uint32_t *workgroup_size);

// Launches `groups` work-groups of `group_size` work-items each. The arguments have been read
// when this returns. A wrong count, kind or size of them fails with OMPRTL_ERROR_INVALID_ARGUMENT,
// and too large a work-group, grid or LDS with OMPRTL_ERROR_LIMIT.
omprtl_status omprtl_launch(const struct omprtl_stream *stream,
                            const struct omprtl_kernel *kernel,
                            struct omprtl_dim3 groups,
                            struct omprtl_dim3 group_size,
                            uint32_t dynamic_lds_bytes,
                            const struct omprtl_argument *arguments,
                            size_t argument_count);

// Launches as OpenMP launches a `target teams` region: 0 leaves `num_teams` or `thread_limit` to
// the library, which goes by the loop's `trip_count` unless that is 0 too. Arguments are pointers
// and values of up to 8 bytes. Leave out the launch environment that clang 18 and later add.
omprtl_status omprtl_launch_teams(const struct omprtl_stream *stream,
                                  const struct omprtl_kernel *kernel,
                                  uint32_t num_teams,
                                  uint32_t thread_limit,
                                  uint64_t trip_count,
                                  uint32_t dynamic_lds_bytes,
                                  const struct omprtl_argument *arguments,
                                  size_t argument_count);

// The library's version, such as "0.1.0".
const char *omprtl_version(void);

// The enumerator's name, such as "OMPRTL_ERROR_LIMIT", or "unknown status".
const char *omprtl_status_name(omprtl_status status);

// The message of this thread's latest error, or "". It is valid until the thread's next error.
const char *omprtl_last_error(void);

// Sends warnings, such as of a junk setting, to `callback`. NULL, the default, drops them.
// Once this returns, the earlier callback is no longer running.
void omprtl_set_log_callback(omprtl_log_callback callback, void *context);

// Allocates `size` bytes, at least 1, aligned to 256 and not cleared. Fails with
// OMPRTL_ERROR_OUT_OF_MEMORY, after which the program can go on.
omprtl_status omprtl_allocate(uint32_t device,
                              omprtl_memory_kind kind,
                              size_t size,
                              void **address);

// Waits for the work and host functions that have been sent to any stream, then frees the memory.
// Any address but NULL and those from omprtl_allocate() fails with OMPRTL_ERROR_INVALID_ARGUMENT.
omprtl_status omprtl_free(void *address);

// Gives the driver back the memory that omprtl_free() has kept for reuse, so that other libraries
// and processes can have it. `bytes`, which may be NULL, gets how much of the GPU's that was.
// OpenMP has a cache of its own, which omp_pause_resource() empties.
omprtl_status omprtl_release_cached_memory(uint32_t device, size_t *bytes);

// Pins the program's own memory, so that copies need no staging. It must stay mapped until it is
// unpinned, and may not overlap other pinned memory. Kernels reach it at `device_address`, which
// may be NULL.
omprtl_status omprtl_pin(void *address, size_t size, void **device_address);

// Waits for the work and host functions that have been sent to any stream, then undoes
// omprtl_pin() of this address.
omprtl_status omprtl_unpin(void *address);

// Fills `info`, whose sizeof is `size`, for the allocation, pinned range or found variable that
// contains `address`, be it OpenMP's or HIP's. Fails with OMPRTL_ERROR_NOT_FOUND.
omprtl_status omprtl_memory_get_info(const void *address,
                                     struct omprtl_memory_info *info,
                                     size_t size);

// Loads the code object and runs its constructors. Fails with OMPRTL_ERROR_INCOMPATIBLE if the
// device cannot run it.
omprtl_status omprtl_module_load(uint32_t device,
                                 const struct omprtl_code_object *code_object,
                                 struct omprtl_module **module);

// omprtl_code_object_open_file() and omprtl_module_load() in one.
omprtl_status omprtl_module_load_file(uint32_t device,
                                      const char *path,
                                      struct omprtl_module **module);

// Waits for the device's work and runs the module's destructors. The module, its kernels and its
// variables are gone even if that fails.
omprtl_status omprtl_module_unload(struct omprtl_module *module);

// The kernel whose symbol is `name`. Fails with OMPRTL_ERROR_NOT_FOUND.
omprtl_status omprtl_module_find_kernel(const struct omprtl_module *module,
                                        const char *name,
                                        const struct omprtl_kernel **kernel);

// The device address of a variable, for copies and launches. `size` may be NULL. Fails with
// OMPRTL_ERROR_NOT_FOUND, also for a variable whose visibility is hidden.
omprtl_status omprtl_module_find_global(const struct omprtl_module *module,
                                        const char *name,
                                        void **address,
                                        size_t *size);

omprtl_status omprtl_stream_create(uint32_t device, struct omprtl_stream **stream);

// Waits for the stream's work. The stream is gone even if that fails.
omprtl_status omprtl_stream_destroy(struct omprtl_stream *stream);

// Waits for the stream's work. Fails with OMPRTL_ERROR_FAULT, naming the kernel, if one faulted.
omprtl_status omprtl_stream_synchronize(const struct omprtl_stream *stream);

// Tells whether the stream's work is done, which counts as having waited for it.
omprtl_status omprtl_stream_query(const struct omprtl_stream *stream, bool *done);

// Calls `function` on another thread once the work sent so far is done, and returns at once.
// Sending other work to the stream waits until the function has returned.
omprtl_status omprtl_stream_call_host(const struct omprtl_stream *stream,
                                      omprtl_host_function function,
                                      void *context);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OMPRTL_AMDGPU_H */
