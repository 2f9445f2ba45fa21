// Loading images beside the dynamic loader, and when memory is short. `operand` is constructor.c.
#include "support.h"

#include <pthread.h>
#include <signal.h>

// The library's constructor calls this, with the loader's lock held.
void (*in_constructor)(void);

static int call(void *library) { return ((int (*)(void))dlsym(library, "add_on_device"))(); }

static _Atomic int step;

static void wait_for_step(int wanted) {
  while (step < wanted)
    usleep(1000);
}

static void *offload_once_the_constructor_runs(void *unused) {
  // libomp takes the loader's lock when it first meets a thread.
  omp_get_default_device();
  step = 1;
  wait_for_step(2);
  mark_device();
  return unused;
}

static void let_the_other_thread_go_first(void) {
  step = 2;
  usleep(300000);
  mark_device();
}

// The other thread is starting HSA, or loading the program's image, when the constructor needs both.
// Only a library without offload code of its own leaves HSA to be started by then.
static void constructor_beside_a_first_use(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, offload_once_the_constructor_runs, NULL);
  wait_for_step(1);
  in_constructor = let_the_other_thread_go_first;
  CHECK(call(dlopen(operand, RTLD_NOW)) == 1);
  pthread_join(thread, NULL);
}

static void offload_from_other_threads(void) {
  int total = 0;
#pragma omp parallel num_threads(4) reduction(+ : total)
  if (omp_get_thread_num() != 0) {
#pragma omp target map(total)
    total += !omp_is_initial_device();
  }
#pragma omp target nowait map(total)
  total += !omp_is_initial_device();
#pragma omp taskwait
  ran_on_device = total == 4;
}

// No thread that the constructor waits for may need the loader's lock.
static void constructor_waits_for_threads(void) {
  in_constructor = offload_from_other_threads;
  CHECK(call(dlopen(operand, RTLD_NOW)) == 1);
}

static pthread_t first_user;

static void start_first_user(void) {
  pthread_create(&first_user, NULL, offload_once_the_constructor_runs, NULL);
  wait_for_step(1);
}

static void join_the_first_user(void) {
  step = 2;
  pthread_join(first_user, NULL);
}

// The other thread needs the loader's lock, which it can never get.
static void constructor_waits_for_a_first_use(void) {
  start_first_user();
  in_constructor = join_the_first_user;
  CHECK(call(dlopen(operand, RTLD_NOW)) == 1);
  struct sigaction action;
  CHECK(sigaction(SIGURG, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
}

static void *start_hsa_as_hip_does(void *hsa_init) {
  wait_for_step(2);
  usleep(100000);
  CHECK(((int (*)(void))hsa_init)() == 0);
  return NULL;
}

static void let_both_threads_go_first(void) {
  step = 2;
  usleep(300000);
}

// ROCr takes its own lock and then the loader's, for a thread that started later than ours.
static void constructor_beside_another_user_of_hsa(void) {
  pthread_t other;
  pthread_create(&other, NULL, start_hsa_as_hip_does, dlsym(dlopen("libhsa-runtime64.so.1", RTLD_NOW), "hsa_init"));
  start_first_user();
  in_constructor = let_both_threads_go_first;
  CHECK(call(dlopen(operand, RTLD_NOW)) == 1);
  pthread_join(first_user, NULL);
  pthread_join(other, NULL);
}

// A library that once did not fit must not stay on the host, and freeing must work meanwhile.
static void load_is_tried_again(void) {
  enum { BLOCK = 1 << 20 };
  void *blocks[64];
  int count = 0;
  mark_device();
  while (count < 64 && (blocks[count] = omp_target_alloc(BLOCK, 0)))
    count++;
  void *library = dlopen(operand, RTLD_NOW);
  CHECK(count < 64 && !omp_target_is_present(dlsym(library, "large"), 0));
  while (count > 0)
    omp_target_free(blocks[--count], 0);
  CHECK(omp_target_is_present(dlsym(library, "large"), 0) && call(library) == 1);
}

MAIN(SCENARIO(constructor_beside_a_first_use), SCENARIO(constructor_waits_for_threads),
     SCENARIO(constructor_waits_for_a_first_use), SCENARIO(constructor_beside_another_user_of_hsa),
     SCENARIO(load_is_tried_again))
