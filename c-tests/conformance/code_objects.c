/* What works with no GPU and no HSA. */
#include "check.h"

static void check_library(void) {
    char version[32];
    sprintf(version, "%d.%d.%d", OMPRTL_VERSION_MAJOR, OMPRTL_VERSION_MINOR, OMPRTL_VERSION_PATCH);
    SUCCEEDS(omprtl_version() && strcmp(omprtl_version(), version) == 0);
    SUCCEEDS(omprtl_last_error()[0] == '\0');
#define NAMED(status) SUCCEEDS(omprtl_status_name(status) && strcmp(omprtl_status_name(status), #status) == 0)
    NAMED(OMPRTL_SUCCESS), NAMED(OMPRTL_ERROR_INVALID_ARGUMENT), NAMED(OMPRTL_ERROR_NO_DEVICE);
    NAMED(OMPRTL_ERROR_INVALID_IMAGE), NAMED(OMPRTL_ERROR_INCOMPATIBLE), NAMED(OMPRTL_ERROR_NOT_FOUND);
    NAMED(OMPRTL_ERROR_OUT_OF_MEMORY), NAMED(OMPRTL_ERROR_LIMIT), NAMED(OMPRTL_ERROR_FAULT);
    NAMED(OMPRTL_ERROR_FORKED), NAMED(OMPRTL_ERROR_HSA), NAMED(OMPRTL_ERROR_FILE), NAMED(OMPRTL_ERROR_INTERNAL);
    REFUSES(omprtl_status_name(9999) && strcmp(omprtl_status_name(9999), "unknown status") == 0);
}

static void check_opening(void) {
    size_t size;
    char *bytes = read_file("v4.co", &size);
    omprtl_code_object *object = NULL;
    FAILS(omprtl_code_object_open_memory(bytes, size / 2, &object), INVALID_IMAGE, "truncated image");
    FAILS(omprtl_code_object_open_memory(bytes, 0, &object), INVALID_IMAGE, "it is empty");
    INVALID(omprtl_code_object_open_memory(NULL, size, &object), "bytes is NULL");
    INVALID(omprtl_code_object_open_memory(bytes, size, NULL), "code_object is NULL");
    FAILS(omprtl_code_object_open_file("missing.co", &object), FILE, "missing.co: No such file");
    FAILS(omprtl_code_object_open_file("/dev/zero", &object), INVALID_IMAGE, "unknown format");
    FAILS(omprtl_code_object_open_file("conformance_openmp", &object), INVALID_IMAGE, "omprtl inspect --extract");
    INVALID(omprtl_code_object_open_file(NULL, &object), "path is NULL");
    CHECK(object == NULL);

    OK(omprtl_code_object_open_memory(bytes, size, &object));
    free(bytes);
    /* As a program built for a later release would have it. */
    struct {
        omprtl_code_object_info info;
        uint64_t added_later;
    } grown = {.added_later = 7};
    OK(omprtl_code_object_get_info(object, (omprtl_code_object_info *)&grown, sizeof grown));
    CHECK(grown.info.version == 4 && strcmp(grown.info.target_id, "gfx906") == 0);
    CHECK(grown.info.kernel_count == 8 && grown.added_later == 0);
    INVALID(omprtl_code_object_get_info(object, &grown.info, sizeof(void *)), "pass its sizeof");
    INVALID(omprtl_code_object_get_info(object, NULL, sizeof grown), "is NULL");
    INVALID(omprtl_code_object_get_info(NULL, &grown.info, sizeof grown), "code_object is NULL");

    OK(omprtl_code_object_fits_target(object, " GFX906:sramecc+:xnack-"));
    FAILS(omprtl_code_object_fits_target(object, "gfx1100,gfx11-generic"), INCOMPATIBLE, "--offload-arch=gfx1100");
    INVALID(omprtl_code_object_fits_target(object, "mi250"), "'mi250' is not a target ID");
    CALL(omprtl_code_object_close(object));
    CALL(omprtl_code_object_close(NULL));
}

static void check_arguments(const omprtl_kernel *saxpy) {
    omprtl_kernel_info info;
    OK(omprtl_kernel_get_info(saxpy, &info, sizeof info));
    CHECK(strcmp(info.name, "saxpy") == 0 && info.has_metadata && info.argument_count == 4);
    CHECK(info.wavefront_size == 64 && info.max_workgroup_size == 256 && info.required_workgroup_size[0] == 0);
    CHECK(info.sgprs > 0 && info.vgprs > 0 && info.vgpr_spills == 0 && info.scratch_bytes == 0);
    INVALID(omprtl_kernel_get_info(NULL, &info, sizeof info), "kernel is NULL");

    omprtl_argument_info argument;
    OK(omprtl_kernel_get_argument(saxpy, 1, &argument, sizeof argument));
    CHECK(strcmp(argument.name, "x") == 0 && strcmp(argument.type_name, "float*") == 0);
    CHECK(argument.kind == OMPRTL_ARGUMENT_POINTER && argument.offset == 8 && argument.size == 8);
    OK(omprtl_kernel_get_argument(saxpy, 4, &argument, sizeof argument));
    CHECK(argument.kind == OMPRTL_ARGUMENT_HIDDEN && strcmp(argument.value_kind, "hidden_block_count_x") == 0);
    uint32_t all = info.argument_count + info.hidden_argument_count;
    FAILS(omprtl_kernel_get_argument(saxpy, all, &argument, sizeof argument), NOT_FOUND, "there is no argument");
}

static void check_occupancy(const omprtl_kernel *saxpy, const omprtl_kernel *heavy, const omprtl_kernel *reverse) {
    omprtl_occupancy occupancy;
    OK(omprtl_kernel_get_occupancy(heavy, 0, 0, &occupancy, sizeof occupancy));
    CHECK(occupancy.waves_per_simd == 4 && occupancy.max_waves_per_simd == 8 && occupancy.limited_by == OMPRTL_LIMITER_VGPRS);
    OK(omprtl_kernel_get_occupancy(saxpy, 256, 32768, &occupancy, sizeof occupancy));
    CHECK(occupancy.waves_per_simd == 2 && occupancy.limited_by == OMPRTL_LIMITER_LDS);
    FAILS(omprtl_kernel_get_occupancy(saxpy, 512, 0, &occupancy, sizeof occupancy), LIMIT, "limit of 256");

    uint32_t size;
    OK(omprtl_kernel_suggest_workgroup_size(saxpy, 0, &size));
    CHECK(size == 256);
    OK(omprtl_kernel_suggest_workgroup_size(reverse, 0, &size));
    CHECK(size == 128);
    FAILS(omprtl_kernel_suggest_workgroup_size(saxpy, 1 << 20, &size), LIMIT, "no work-group");
}

void test_code_objects(void) {
    setenv("OMPRTL_HSA_LIBRARY", "/nonexistent", 1);
    check_library();
    check_opening();

    omprtl_code_object *object;
    const omprtl_kernel *saxpy, *heavy, *reverse;
    OK(omprtl_code_object_open_file("v5.co", &object));
    OK(omprtl_code_object_get_kernel(object, 0, &saxpy));
    OK(omprtl_code_object_find_kernel(object, "many_vgprs", &heavy));
    OK(omprtl_code_object_find_kernel(object, "reverse", &reverse));
    FAILS(omprtl_code_object_get_kernel(object, 8, &saxpy), NOT_FOUND, "the code object has 8");
    FAILS(omprtl_code_object_find_kernel(object, "daxpy", &saxpy), NOT_FOUND, "no kernel named 'daxpy'");
    check_arguments(saxpy);
    check_occupancy(saxpy, heavy, reverse);
    omprtl_code_object_close(object);
}
