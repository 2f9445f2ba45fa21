#include "check.h"
#include <dlfcn.h>

void check(bool passed, const char *outcome, const char *text, const char *file, int line) {
    if (!passed) {
        fprintf(stderr, "%s:%d: failed: %s\nlatest error: %s\n", file, line, text, omprtl_last_error());
        exit(1);
    }
    if (outcome) printf("%s %.*s\n", outcome, (int)strcspn(text, "("), text);
}

bool contains(const char *text, const char *part) { return strstr(text, part) != NULL; }

void simulate(const char *devices) { setenv("OMPRTL_SIM_DEVICES", devices, 1); }

char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    CHECK(file && fseek(file, 0, SEEK_END) == 0);
    *size = (size_t)ftell(file);
    rewind(file);
    char *contents = malloc(*size);
    CHECK(fread(contents, 1, *size, file) == *size);
    fclose(file);
    return contents;
}

void *allocate(uint32_t device, omprtl_memory_kind kind, size_t size) {
    void *address;
    OK(omprtl_allocate(device, kind, size, &address));
    return address;
}

const omprtl_kernel *find_kernel(const omprtl_module *module, const char *name) {
    const omprtl_kernel *kernel;
    OK(omprtl_module_find_kernel(module, name, &kernel));
    return kernel;
}

omprtl_dim3 dim3(uint32_t x, uint32_t y, uint32_t z) { return (omprtl_dim3){x, y, z}; }

static void *find_counter(const char *library) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
    return handle ? dlsym(handle, "omprtl_sim_counter") : NULL;
}

bool is_on_rocr(void) { return find_counter(NULL) != NULL; }

uint64_t counter(const char *name) {
    uint64_t (*read)(const char *);
    *(void **)&read = find_counter(is_on_rocr() ? NULL : "libhsa-runtime64.so.1");
    CHECK(read && read(name) != UINT64_MAX);
    return read(name);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
#define RUN(name) \
    if (argc == 2 && strcmp(argv[1], #name) == 0) return test_##name(), 0;
    SUITES(RUN)
    ROCR_SUITES(RUN)
    fprintf(stderr, "usage: %s SUITE, with a suite from check.h\n", argv[0]);
    return 2;
}
