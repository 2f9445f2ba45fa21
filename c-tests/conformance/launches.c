/* Launches of each code object version and each language. */
#include "check.h"

static omprtl_stream *stream;
static omprtl_module *module;
/* Shared memory, with room for any of the results. */
static void *buffer;

static void begin(const char *devices, const char *path) {
    simulate(devices);
    OK(omprtl_stream_create(0, &stream));
    OK(omprtl_module_load_file(0, path, &module));
    buffer = allocate(0, OMPRTL_MEMORY_SHARED, 8000);
}

static void end(void) {
    OK(omprtl_free(buffer));
    OK(omprtl_module_unload(module));
    OK(omprtl_stream_destroy(stream));
}

static void run(const char *name, omprtl_dim3 groups, omprtl_dim3 size, const omprtl_argument *arguments, size_t count) {
    OK(omprtl_launch(stream, find_kernel(module, name), groups, size, 0, arguments, count));
    OK(omprtl_stream_synchronize(stream));
}

static void check_saxpy(void) {
    float a = 2, *x = buffer, *y = x + 1000;
    unsigned n = 999;
    for (int i = 0; i < 1000; i++) x[i] = (float)i, y[i] = 1;
    omprtl_argument arguments[] = {OMPRTL_VALUE(a), OMPRTL_POINTER(x), OMPRTL_POINTER(y), OMPRTL_VALUE(n)};
    run("saxpy", dim3(6, 1, 1), dim3(192, 1, 1), arguments, COUNT(arguments));
    for (int i = 0; i < 1000; i++) CHECK(y[i] == (i < 999 ? 2 * i + 1 : 1));
}

static void check_dimensions(void) {
    unsigned *out = buffer;
    omprtl_argument argument = OMPRTL_POINTER(out);
    run("coordinates", dim3(2, 3, 2), dim3(5, 2, 4), &argument, 1);
    for (unsigned i = 0; i < 10 * 6 * 8; i++) CHECK(out[i] == i % 10 + 100 * (i / 10 % 6) + 10000 * (i / 60));
    run("coordinates", dim3(1, 2, 1), dim3(3, 1, 1), &argument, 1);
    CHECK(out[5] == 102);
}

static void check_argument_kinds(void) {
    char c = 1;
    short s = -300;
    struct {
        char tag;
        double weight;
    } record = {20, 0.5};
    omprtl_argument mixed[] = {OMPRTL_VALUE(c), OMPRTL_VALUE(record), OMPRTL_VALUE(s), OMPRTL_POINTER(buffer)};
    run("mixed", ONE, ONE, mixed, COUNT(mixed));
    CHECK(*(double *)buffer == -278.5);

    int *data = buffer;
    for (int i = 0; i < 128; i++) data[i] = i * 0x10203;
    omprtl_argument local[] = {OMPRTL_POINTER(data), OMPRTL_LOCAL(129), OMPRTL_LOCAL(128 * sizeof(int))};
    run("reverse", ONE, dim3(128, 1, 1), local, COUNT(local));
    for (int i = 0; i < 128; i++) CHECK(data[i] == (127 - i) * 0x10203);
}

static void check_globals(void) {
    void *primes;
    int seven = 7;
    OK(omprtl_module_find_global(module, "primes", &primes, NULL));
    OK(omprtl_copy_to_device(stream, (int *)primes + 2, &seven, sizeof seven));
    omprtl_argument argument = OMPRTL_POINTER(buffer);
    run("sum_primes", ONE, ONE, &argument, 1);
    CHECK(*(int *)buffer == 12);
}

static void check_refusals(const char *path) {
    const omprtl_kernel *kernel = find_kernel(module, "multiply_add"), *reverse = find_kernel(module, "reverse");
    int n = 1;
    long wide = 1;
    omprtl_argument good[] = {OMPRTL_POINTER(buffer), OMPRTL_VALUE(n), OMPRTL_VALUE(n)};
    omprtl_argument too_wide[] = {OMPRTL_POINTER(buffer), OMPRTL_VALUE(n), OMPRTL_VALUE(wide)};
    omprtl_argument no_pointer[] = {OMPRTL_VALUE(wide), OMPRTL_VALUE(n), OMPRTL_VALUE(n)};
    omprtl_argument unset[3] = {OMPRTL_POINTER(buffer)};
    omprtl_argument local[] = {OMPRTL_POINTER(buffer), OMPRTL_LOCAL(128), OMPRTL_LOCAL(65536)};
    *(int *)buffer = 5;

    INVALID(omprtl_launch(NULL, kernel, ONE, ONE, 0, good, 3), "stream is NULL");
    INVALID(omprtl_launch(stream, NULL, ONE, ONE, 0, good, 3), "kernel is NULL");
    INVALID(omprtl_launch(stream, kernel, ONE, ONE, 0, NULL, 3), "arguments is NULL");
    INVALID(omprtl_launch(stream, kernel, ONE, ONE, 0, good, 2), "multiply_add: it takes 3 arguments, not 2");
    INVALID(omprtl_launch(stream, kernel, ONE, ONE, 0, too_wide, 3), "argument 2 has 8 bytes, but the kernel takes 4");
    INVALID(omprtl_launch(stream, kernel, ONE, ONE, 0, no_pointer, 3), "argument 0 must be an OMPRTL_POINTER");
    INVALID(omprtl_launch(stream, kernel, ONE, ONE, 0, unset, 3), "argument 1 must be made with");
    INVALID(omprtl_launch(stream, reverse, ONE, dim3(128, 1, 1), 0, good, 3), "argument 1 must be an OMPRTL_LOCAL");
    INVALID(omprtl_launch(stream, kernel, dim3(1, 0, 0), ONE, 0, good, 3), "the grid is empty");
    FAILS(omprtl_launch(stream, kernel, ONE, dim3(32, 32, 1), 0, good, 3), LIMIT, "limit of 256");
    FAILS(omprtl_launch(stream, kernel, dim3(1 << 30, 1, 1), dim3(64, 1, 1), 0, good, 3), LIMIT, "for a grid");
    FAILS(omprtl_launch(stream, kernel, ONE, ONE, 65537, good, 3), LIMIT, "LDS");
    FAILS(omprtl_launch(stream, reverse, ONE, dim3(128, 1, 1), 0, local, 3), LIMIT, "LDS");
    FAILS(omprtl_launch(stream, reverse, ONE, dim3(64, 1, 1), 0, local, 3), LIMIT, "exactly [128, 1, 1]");
    INVALID(omprtl_launch_teams(stream, kernel, 1, 1, 0, 0, good, 2), "it takes 3 arguments, not 2");
    INVALID(omprtl_launch_teams(stream, kernel, 1, 1, 0, 0, too_wide, 3), "argument 2 has 8 bytes");

    omprtl_code_object *object;
    const omprtl_kernel *unloaded;
    OK(omprtl_code_object_open_file(path, &object));
    OK(omprtl_code_object_find_kernel(object, "multiply_add", &unloaded));
    INVALID(omprtl_launch(stream, unloaded, ONE, ONE, 0, good, 3), "it is not loaded");
    omprtl_code_object_close(object);

    /* None of those ran, and the stream still works. */
    run("multiply_add", ONE, ONE, good, 3);
    CHECK(*(int *)buffer == 6);
}

static void check_opencl(const char *devices, const char *path) {
    begin(devices, path);
    check_saxpy();
    check_dimensions();
    check_argument_kinds();
    check_globals();
    check_refusals(path);
    end();
}

void test_launches_v4(void) { check_opencl("gfx906", "v4.co"); }
void test_launches_v5(void) { check_opencl("gfx90a", "v5.co"); }
void test_launches_v6(void) { check_opencl("gfx1100", "v6.co"); }
void test_launches_gfx12(void) { check_opencl("gfx1201", "gfx12.co"); }

static void check_hip(void) {
    begin("gfx90a", "hip.co");
    float *data = buffer, factor = 3;
    for (int i = 0; i < 1000; i++) data[i] = (float)i;
    omprtl_argument arguments[] = {OMPRTL_POINTER(data), OMPRTL_VALUE(factor)};
    const omprtl_kernel *scale = find_kernel(module, "_Z5scaleIfEvPT_S0_");
    OK(omprtl_launch(stream, scale, ONE, dim3(1000, 1, 1), 1000 * sizeof(float), arguments, 2));
    OK(omprtl_stream_synchronize(stream));
    for (int i = 0; i < 1000; i++) CHECK(data[i] == 3 * i);
    end();
}

static void check_plain_c(void) {
    begin("gfx90a", "plain.co");
    long *values = buffer, extra = 2;
    values[0] = 0, values[1] = 100;
    omprtl_argument arguments[] = {OMPRTL_POINTER(buffer), OMPRTL_VALUE(extra)};
    run("add_offset", ONE, dim3(2, 1, 1), arguments, 2);
    CHECK(values[0] == 42 && values[1] == 142);

    unsigned *grid = buffer;
    OK(omprtl_launch_teams(stream, find_kernel(module, "report_grid"), 0, 64, 1000, 0, arguments, 1));
    OK(omprtl_stream_synchronize(stream));
    CHECK(grid[0] == 16 * 64 && grid[1] == 64);
    end();
}

static void check_openmp(void) {
    const char *path = "conformance_openmp-gfx90a.co";
    omprtl_code_object *object;
    const omprtl_kernel *kernel;
    omprtl_kernel_info info;
    OK(omprtl_code_object_open_file(path, &object));
    OK(omprtl_code_object_get_kernel(object, 0, &kernel));
    OK(omprtl_kernel_get_info(kernel, &info, sizeof info));

    begin("gfx90a", path);
    int n = 1000, *out = buffer;
    omprtl_argument arguments[] = {OMPRTL_VALUE(n), OMPRTL_POINTER(out)};
    OK(omprtl_launch_teams(stream, find_kernel(module, info.name), 3, 64, 1000, 0, arguments, 2));
    OK(omprtl_stream_synchronize(stream));
    for (int i = 0; i < n; i++) CHECK(out[i] == 30000 + i);
    end();
    omprtl_code_object_close(object);
}

void test_languages(void) {
    check_hip();
    check_plain_c();
    check_openmp();
}
