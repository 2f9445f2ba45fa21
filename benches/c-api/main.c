/* Prints each case's name, nanoseconds and HSA calls per operation, separated by tabs. */
#include "backend.h"
#include <dlfcn.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 15, OPERATIONS = 6400 };

static uint64_t (*counter)(const char *);
static const char sent[COPY_BYTES] = "there and back";
static char received[COPY_BYTES];

static void send(void) { copy_to_device(sent); }
static void receive(void) { copy_to_host(received); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Waits after every `batch` operations, each of which must raise the simulator's `event` by 1. */
static void measure(const char *name, void (*operation)(void), int batch, const char *event) {
    double best = 1e18;
    uint64_t events = counter(event), calls = counter("hsa_calls");
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (int done = 0; done < OPERATIONS; done += batch) {
            for (int i = 0; i < batch; i++) operation();
            synchronize();
        }
        double took = now() - start;
        if (took < best) best = took;
    }
    if (counter(event) - events != ROUNDS * OPERATIONS) errx(1, "%s: the simulator saw another number of %s", name, event);
    printf("%s\t%.0f\t%.1f\n", name, best / OPERATIONS, (double)(counter("hsa_calls") - calls) / ROUNDS / OPERATIONS);
}

int main(int argc, char **argv) {
    static _Alignas(8) char image[1 << 16];
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) errx(2, "give the code object of kernel.c");
    set_up(image, fread(image, 1, sizeof image, file));
    counter = dlsym(dlopen("libhsa-runtime64.so", RTLD_NOW | RTLD_NOLOAD), "omprtl_sim_counter");
    if (!counter) errx(1, "HSA is not the simulator");

    measure("Launch and wait", launch, 1, "dispatches");
    measure("Launch, waiting after 32", launch, 32, "dispatches");
    measure("Copy 64 bytes to the device and wait", send, 1, "copies");
    measure("Copy 64 bytes to the host and wait", receive, 1, "copies");
    if (memcmp(sent, received, COPY_BYTES) != 0) errx(1, "the bytes did not come back");
}
