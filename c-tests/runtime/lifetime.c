// Libraries that come and go, forks, and offload around main.
#include "support.h"

#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

int linked_count(void);

static int call(void *library, const char *name) { return ((int (*)(void))dlsym(library, name))(); }

static void *open_library(void) {
  void *library = dlopen(operand, RTLD_NOW);
  if (!library)
    fprintf(stderr, "%s\n", dlerror()), exit(1);
  return library;
}

// `operand` offloads from its constructor and when it is closed.
static void reopen(void) {
  // A leak shows in every stretch of rounds; a busy simulator's buffers grow only in some.
  long heap = 0, least_growth = LONG_MAX;
  uint64_t objects = 0;
  mark_device();
  for (int round = 0; round < 1000; round++) {
    void *library = open_library();
    CHECK(call(library, "opened_count") == 102);
    CHECK(linked_count() == 101 + round);
    dlclose(library);
    if (round == 100)
      objects = counter("live_executables") + counter("live_allocations");
    if (round % 200 == 100) {
      long growth = (long)mallinfo2().uordblks - heap;
      heap += growth;
      least_growth = growth < least_growth ? growth : least_growth;
    }
  }
  CHECK(counter("live_executables") + counter("live_allocations") <= objects);
  CHECK(least_growth < 200 * 16);
}

// Printing the tables must not read the names of the library's variables.
static void closed_after_use_on_another_device(void) {
  mark_device();
  omp_set_default_device(1);
  void *library = open_library();
  CHECK(call(library, "opened_count") == 102);
  dlclose(library);
  omp_set_default_device(0);
  mark_device();
}

static _Atomic int stop, rounds;

static void *keep_offloading(void *unused) {
  for (int value = 0; !stop; rounds++) {
    int before = value;
#pragma omp target map(value)
    value++;
    CHECK(value == before + 1 && linked_count() > 0);
  }
  return unused;
}

static void reopen_beside_threads(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++)
    pthread_create(&threads[i], NULL, keep_offloading, NULL);
  for (int round = 0; round < 50; round++) {
    void *library = open_library();
    CHECK(call(library, "opened_count") == 102);
    dlclose(library);
  }
  stop = 1;
  for (int i = 0; i < 3; i++)
    pthread_join(threads[i], NULL);
  mark_device();
}

// `operand` is built for another GPU.
static void unfit_library(void) {
  mark_device();
  CHECK(call(open_library(), "opened_count") == -1);
}

static void unfit_library_with_mapped_data(void) {
  int value = 0;
#pragma omp target data map(value)
  ((void (*)(int *))dlsym(open_library(), "opened_increment"))(&value);
}

static void offload_late(void) {
  ran_on_device = 0;
  mark_device();
  printf("late offload %s\n", ran_on_device && linked_count() > 0 ? "works" : "fails");
}

static int offloads_in_destructor;

__attribute__((destructor)) static void destructor(void) {
  ran_on_device = 0;
  if (offloads_in_destructor) {
    mark_device();
    printf("destructor ran on %s\n", ran_on_device ? "the device" : "the host");
  }
}

static void first_use_in_atexit(void) {
  atexit(offload_late);
  exit(7);
}

static void *opened_early;

static void call_closed_library(void) {
  printf("the library's count is %d\n", call(opened_early, "opened_count"));
}

// The library's own exit handler, which unregisters it, runs before this one.
static void use_library_in_atexit(void) {
  atexit(call_closed_library);
  operand = getenv("LIBRARY");
  opened_early = open_library();
  exit(7);
}

static void use_in_destructor(void) {
  mark_device();
  offloads_in_destructor = 1;
  exit(7);
}

static void exit_with_threads_at_work(void) {
  pthread_t thread;
  for (int i = 0; i < 4; i++)
    pthread_create(&thread, NULL, keep_offloading, NULL);
  while (rounds < 50)
    usleep(1000);
  exit(failures ? 1 : 7);
}

static void exit_with_kernel_running(void) {
  mark_device();
  uint64_t before = counter("dispatches");
  static volatile int never;
#pragma omp target nowait map(to : never)
  for (long i = 0; i < 3000000 && !never; i++)
    ;
  while (counter("dispatches") == before)
    usleep(1000);
  exit(7);
}

static int regions_ended;

__attribute__((destructor)) static void count_regions(void) {
  if (regions_ended)
    printf("%d regions have ended\n", regions_ended);
}

static void exit_with_tasks_queued(void) {
  mark_device();
  uint64_t before = counter("dispatches");
  for (int region = 0; region < 3; region++) {
#pragma omp target nowait map(regions_ended) depend(inout : regions_ended)
    {
      for (volatile int i = 0; i < 30000; i++)
        ;
      regions_ended++;
    }
  }
  while (counter("dispatches") == before)
    usleep(100);
  exit(7);
}

static int status_of_child(void (*body)(void)) {
  fflush(stdout);
  int status;
  if (fork() == 0) {
    alarm(20); // The parent's does not reach it.
    ran_on_device = 0;
    body();
    exit(ran_on_device ? 0 : 5);
  }
  wait(&status);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void nothing(void) {}

static void fork_before_use(void) {
  CHECK(omp_get_num_devices() == 1);
  CHECK(status_of_child(mark_device) == 0);
  mark_device();
}

static void fork_after_use(void) {
  mark_device();
  CHECK(linked_count() == 101);
  CHECK(status_of_child(nothing) == 5);
  CHECK(status_of_child(mark_device) == -SIGABRT);
  CHECK(linked_count() == 102);
}

// Runs `operand`, which must exit with status 7, as a child.
static void exit_status(void) {
  static const struct scenario all[] = {SCENARIO(first_use_in_atexit), SCENARIO(use_in_destructor),
                                        SCENARIO(use_library_in_atexit),
                                        SCENARIO(exit_with_threads_at_work),
                                        SCENARIO(exit_with_kernel_running),
                                        SCENARIO(exit_with_tasks_queued)};
  int status = 0;
  for (size_t i = 0; i < sizeof all / sizeof *all; i++)
    if (strcmp(operand, all[i].name) == 0)
      status = status_of_child(all[i].run);
  CHECK(status == 7);
  mark_device();
}

MAIN(SCENARIO(reopen), SCENARIO(reopen_beside_threads), SCENARIO(unfit_library),
     SCENARIO(unfit_library_with_mapped_data), SCENARIO(fork_before_use), SCENARIO(fork_after_use),
     SCENARIO(exit_status), SCENARIO(closed_after_use_on_another_device))
