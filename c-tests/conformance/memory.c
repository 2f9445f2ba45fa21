/* Allocation, pinning, copies and fills. */
#include "check.h"

enum { LARGE = 3 << 20 };

static void check_allocation(void) {
    void *address = NULL;
    INVALID(omprtl_allocate(0, OMPRTL_MEMORY_DEVICE, 0, &address), "must not be 0");
    INVALID(omprtl_allocate(0, 99, 8, &address), "99 is not an omprtl_memory_kind");
    INVALID(omprtl_allocate(0, OMPRTL_MEMORY_DEVICE, 8, NULL), "address is NULL");
    FAILS(omprtl_allocate(2, OMPRTL_MEMORY_DEVICE, 8, &address), NO_DEVICE, "no device 2");
    FAILS(omprtl_allocate(0, OMPRTL_MEMORY_DEVICE, (size_t)1 << 50, &address), OUT_OF_MEMORY, "1125899906842624 bytes");
    FAILS(omprtl_allocate(0, OMPRTL_MEMORY_PINNED, SIZE_MAX, &address), OUT_OF_MEMORY, "cannot allocate");
    CHECK(address == NULL);

    for (omprtl_memory_kind kind = OMPRTL_MEMORY_DEVICE; kind <= OMPRTL_MEMORY_SHARED; kind++) {
        char *memory = allocate(1, kind, 100);
        omprtl_memory_info info;
        OK(omprtl_memory_get_info(memory + 99, &info, sizeof info));
        CHECK(info.base == memory && info.size == 100 && info.kind == kind && info.device == 1);
        CHECK((uintptr_t)memory % 256 == 0);
        FAILS(omprtl_memory_get_info(memory + 100, &info, sizeof info), NOT_FOUND, "is not in memory");
        INVALID(omprtl_free(memory + 1), "is not the start");
        OK(omprtl_free(memory));
        INVALID(omprtl_free(memory), "is not the start");
    }
    OK(omprtl_free(NULL));
}

/* From the host to one GPU, to the other, and back to the host. */
static void round_trip(omprtl_stream *streams[2], unsigned char *host, size_t size) {
    char *first = allocate(0, OMPRTL_MEMORY_DEVICE, size), *second = allocate(1, OMPRTL_MEMORY_DEVICE, size);
    unsigned char *expected = malloc(size);
    for (size_t i = 0; i < size; i++) expected[i] = host[i] = (unsigned char)(i % 251);
    OK(omprtl_copy_to_device(streams[0], first, host, size));
    OK(omprtl_copy_between_devices(streams[0], second, first, size));
    OK(omprtl_stream_synchronize(streams[0]));
    memset(host, 0, size);
    OK(omprtl_copy_to_host(streams[1], host, second, size));
    OK(omprtl_stream_synchronize(streams[1]));
    CHECK(memcmp(host, expected, size) == 0);
    free(expected);
    OK(omprtl_free(first));
    OK(omprtl_free(second));
}

static void check_host_memory(omprtl_stream *streams[2]) {
    unsigned char *pageable = malloc(LARGE), *pinned = allocate(0, OMPRTL_MEMORY_PINNED, 5000);
    round_trip(streams, pageable, 1000);
    round_trip(streams, pageable, LARGE);
    round_trip(streams, pinned, 5000);

    void *device_address = NULL;
    OK(omprtl_pin(pageable, 5000, &device_address));
    CHECK(device_address != NULL);
    round_trip(streams, pageable + 100, 4900);
    round_trip(streams, pageable + 100, 9000);
    INVALID(omprtl_pin(pageable + 4999, 100, NULL), "pinned already");
    INVALID(omprtl_pin(NULL, 100, NULL), "null or empty");
    INVALID(omprtl_free(pageable), "omprtl_allocate");
    INVALID(omprtl_unpin(pinned), "omprtl_pin");
    OK(omprtl_unpin(pageable));
    INVALID(omprtl_unpin(pageable), "omprtl_pin");
    free(pageable);
    OK(omprtl_free(pinned));
}

static void check_fill(omprtl_stream *stream, omprtl_memory_kind kind) {
    char *memory = allocate(0, kind, 8), seen[8];
    OK(omprtl_fill(stream, memory, ".", 1, 8));
    OK(omprtl_fill(stream, memory + 1, "abc", 3, 6));
    OK(omprtl_copy_to_host(stream, seen, memory, 8));
    OK(omprtl_stream_synchronize(stream));
    CHECK(memcmp(seen, ".abcabc.", 8) == 0);
    INVALID(omprtl_fill(stream, memory, "abc", 3, 8), "a pattern of 3");
    INVALID(omprtl_fill(stream, memory, "abc", 0, 8), "a pattern of 0");
    INVALID(omprtl_fill(stream, memory, NULL, 1, 8), "pattern is NULL");
    INVALID(omprtl_fill(stream, memory, ".", 1, 9), "overrun the destination");
    OK(omprtl_free(memory));
}

static void check_wrong_addresses(omprtl_stream *streams[2]) {
    char *device = allocate(0, OMPRTL_MEMORY_DEVICE, 64), host[65] = "";
    OK(omprtl_copy_to_device(streams[0], NULL, NULL, 0));
    INVALID(omprtl_copy_to_device(NULL, device, host, 64), "stream is NULL");
    INVALID(omprtl_copy_to_device(streams[0], device, NULL, 64), "the source is NULL");
    INVALID(omprtl_copy_to_device(streams[0], host, device, 64), "is not in a live allocation");
    INVALID(omprtl_copy_to_device(streams[0], device + 1, host, 64), "64 bytes at offset 1 overrun the destination");
    INVALID(omprtl_copy_to_device(streams[1], device, host, 64), "is on GPU 0, and the stream is on GPU 1");
    INVALID(omprtl_copy_to_host(streams[0], device, device + 32, 32), "the destination is device memory");
    INVALID(omprtl_copy_to_host(streams[0], host, device, SIZE_MAX), "overrun the source");
    INVALID(omprtl_copy_between_devices(streams[0], device + 31, device, 32), "overlap");
    OK(omprtl_free(device));
    INVALID(omprtl_copy_to_host(streams[0], host, device, 64), "is not in a live allocation");
}

static void check_releasing_the_cache(void) {
    enum { SIZE = 8 << 20 };
    size_t released;
    OK(omprtl_release_cached_memory(0, NULL));
    char *kept = allocate(0, OMPRTL_MEMORY_DEVICE, SIZE);
    OK(omprtl_free(allocate(0, OMPRTL_MEMORY_DEVICE, SIZE)));
    uint64_t before = counter("live_allocations");
    OK(omprtl_release_cached_memory(0, &released));
    CHECK(released == SIZE && counter("live_allocations") == before - 1);
    OK(omprtl_release_cached_memory(0, &released));
    CHECK(released == 0);
    FAILS(omprtl_release_cached_memory(2, NULL), NO_DEVICE, "no device 2");
    OK(omprtl_free(kept));
}

void test_memory(void) {
    simulate("gfx90a,gfx906");
    omprtl_stream *streams[2];
    for (uint32_t device = 0; device < 2; device++) OK(omprtl_stream_create(device, &streams[device]));
    check_allocation();
    check_host_memory(streams);
    check_fill(streams[0], OMPRTL_MEMORY_DEVICE);
    check_fill(streams[0], OMPRTL_MEMORY_SHARED);
    check_wrong_addresses(streams);
    check_releasing_the_cache();
    for (uint32_t device = 0; device < 2; device++) OK(omprtl_stream_destroy(streams[device]));
}

/* A pin ends with omprtl_unpin(), and a copy's own pin with any wait for that copy. */
void test_pin_lifetime(void) {
    enum { SIZE = 1 << 20 };
    simulate("gfx90a");
    setenv("OMPRTL_SIM_SVM", "0", 1);
    /* The driver takes each lock for an allocation. */
    const char *locks = is_on_rocr() ? "live_allocations" : "live_locks";
    omprtl_stream *stream;
    omprtl_event *event;
    OK(omprtl_stream_create(0, &stream));
    OK(omprtl_event_create(false, &event));
    char *on_device = allocate(0, OMPRTL_MEMORY_DEVICE, SIZE), *host = calloc(2, SIZE);
    OK(omprtl_copy_to_device(stream, on_device, host, SIZE));
    OK(omprtl_stream_synchronize(stream));
    uint64_t before = counter(locks);

    OK(omprtl_pin(host, SIZE, NULL));
    CHECK(counter(locks) == before + 1);
    OK(omprtl_copy_to_device(stream, on_device, host, SIZE));
    OK(omprtl_unpin(host));
    CHECK(counter(locks) == before);
    OK(omprtl_pin(host, 2 * SIZE, NULL));
    OK(omprtl_unpin(host));

    OK(omprtl_copy_to_device(stream, on_device, host, SIZE));
    OK(omprtl_event_record(event, stream));
    OK(omprtl_event_synchronize(event));
    CHECK(counter(locks) == before);
    free(host);

    omprtl_event_destroy(event);
    OK(omprtl_stream_destroy(stream));
    OK(omprtl_free(on_device));
}
