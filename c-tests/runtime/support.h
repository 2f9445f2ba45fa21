// Programs here hold several scenarios, and run the one that their first argument names.
#pragma once

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../openmp/check.h"

struct scenario {
  const char *name;
  void (*run)(void);
};
#define SCENARIO(name) {#name, name}

// The scenario's own argument, if any.
static const char *operand;

static inline int run_scenario(int argc, char **argv, const struct scenario *all, size_t count) {
  for (size_t i = 0; argc > 1 && i < count; i++) {
    if (strcmp(argv[1], all[i].name) == 0) {
      operand = argv[2];
      alarm(60); // Ends a hang.
      all[i].run();
      return finish();
    }
  }
  fputs("no such scenario\n", stderr);
  return 2;
}
#define MAIN(...)                                                                                  \
  int main(int argc, char **argv) {                                                                \
    static const struct scenario all[] = {__VA_ARGS__};                                            \
    return run_scenario(argc, argv, all, sizeof all / sizeof *all);                                \
  }

static inline void mark_device(void) {
#pragma omp target map(from : ran_on_device)
  MARK_DEVICE();
}

// One of the simulator's statistics. The runtime has opened the library by now.
static inline uint64_t counter(const char *name) {
  static uint64_t (*read)(const char *);
  if (!read) // The simulated driver is preloaded.
    read = (uint64_t (*)(const char *))dlsym(dlopen(NULL, RTLD_LAZY), "omprtl_sim_counter");
  if (!read)
    read = (uint64_t (*)(const char *))dlsym(dlopen("libhsa-runtime64.so", RTLD_LAZY | RTLD_NOLOAD),
                                             "omprtl_sim_counter");
  uint64_t value = read(name);
  CHECK(value != UINT64_MAX);
  return value;
}
