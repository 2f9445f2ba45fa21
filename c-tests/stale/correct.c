// correct NAME: a correct program that leaves stale bytes about, and must neither be reported nor disturbed.
#define _GNU_SOURCE
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(3)))

enum { N = 4096 };

// All of this lies in one page, which is watched once a kernel has changed `scratch`.
static struct {
  int scratch[16];
  volatile sig_atomic_t signals;
  char text[64];
  pthread_mutex_t mutex;
  pthread_cond_t condition;
} __attribute__((aligned(4096))) page = {.text = "exit 7"};

// The host's copy is stale afterwards.
static __attribute__((noinline)) void use_as_scratch(int *values, int count) {
#pragma omp target teams distribute parallel for map(to : values[0 : count])
  for (int i = 0; i < count; i++) values[i] = -1 - i;
}

static __attribute__((noinline)) long sum(const int *values, int count) {
  long total = 0;
  for (int i = 0; i < count; i++) total += values[i];
  return total;
}

static void system_calls(void) {
  int ends[2], zeros[16] = {0};
  CHECK(pipe(ends) == 0);
  use_as_scratch(page.scratch, 16);
  CHECK(write(ends[1], page.text, 4) == 4 && read(ends[0], page.text + 8, 4) == 4);
  CHECK(strcmp(page.text + 8, "exit") == 0);
  CHECK(access(page.text, F_OK) == -1 && errno == ENOENT);
  // What arrives is what was there.
  CHECK(write(ends[1], zeros, 64) == 64 && read(ends[0], page.scratch, 64) == 64);
  CHECK(sum(page.scratch, 16) == 0);
  use_as_scratch(page.scratch, 16);
  CHECK(write(ends[1], zeros, 64) == 64 && readv(ends[0], &(struct iovec){page.scratch, 64}, 1) == 64);
  CHECK(sum(page.scratch, 16) == 0);
}

static void children(void) {
  use_as_scratch(page.scratch, 16);
  CHECK(WEXITSTATUS(system(page.text)) == 7);
  int status;
  if (fork() == 0) _exit(page.scratch[1] + 5);
  CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 5);
  if (vfork() == 0) execl("/bin/sh", "sh", "-c", page.text, NULL), _exit(1);
  CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 7);
}

static void count_signal(int signal) {
  void *frames[32];
  page.signals += backtrace(frames, 32) > 3 && getpid() > 0;
}

static sigjmp_buf recovery;

static void recover(int signal, siginfo_t *info, void *context) { siglongjmp(recovery, info->si_addr == (void *)8 ? 1 : 2); }

static void signal_handlers(void) {
  int local[16] = {0};
  use_as_scratch(page.scratch, 16);
  use_as_scratch(local, 16);
  struct sigaction action = {.sa_handler = count_signal}, old;
  sigfillset(&action.sa_mask);
  int signals[] = {SIGUSR1, SIGALRM, SIGTRAP, SIGSYS};
  for (int i = 0; i < 4; i++) CHECK(sigaction(signals[i], &action, NULL) == 0 && raise(signals[i]) == 0);
  CHECK(page.signals == 4);

  sigset_t all, before, now;
  sigfillset(&all);
  CHECK(sigprocmask(SIG_SETMASK, &all, &before) == 0 && sigprocmask(SIG_BLOCK, NULL, &now) == 0);
  CHECK(sigismember(&now, SIGSEGV) && raise(SIGALRM) == 0 && page.signals == 4);
  sigdelset(&all, SIGALRM);
  CHECK(sigsuspend(&all) == -1 && page.signals == 5);
  CHECK(sigprocmask(SIG_SETMASK, &before, NULL) == 0);

  stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, found;
  CHECK(sigaltstack(&stack, NULL) == 0 && sigaltstack(NULL, &found) == 0 && found.ss_sp == stack.ss_sp);
  action = (struct sigaction){.sa_sigaction = recover, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  CHECK(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGSEGV, NULL, &old) == 0);
  CHECK(old.sa_sigaction == recover && page.signals == 5);
  int outcome = sigsetjmp(recovery, 1);
  if (outcome == 0) *(volatile int *)8 = 1;
  CHECK(outcome == 1);
}

static void *wait_for_ever(void *unused) {
  int local[16] = {0};
  use_as_scratch(local, 16);
  pthread_mutex_lock(&page.mutex);
  page.signals = 1;
  pthread_cond_signal(&page.condition);
  pthread_mutex_unlock(&page.mutex);
  for (;;) pause();
}

static void threads(void) {
  use_as_scratch(page.scratch, 16);
  for (int round = 0; round < 3; round++) {
    pthread_t thread;
    void *result;
    page.signals = 0;
    pthread_mutex_lock(&page.mutex);
    CHECK(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
    while (!page.signals) pthread_cond_wait(&page.condition, &page.mutex);
    pthread_mutex_unlock(&page.mutex);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
  }
}

// The host writes the values that were there, which only watching can tell.
static void host_starts_afresh(void) {
  static int values[N];
#pragma omp target data map(to : values)
  for (int round = 0; round < 2; round++) {
    use_as_scratch(values, N);
#pragma omp parallel for num_threads(3)
    for (int i = 0; i < N; i++) values[i] = 0;
    CHECK(sum(values, N) == 0);
#pragma omp target update to(values)
  }
}

static void memory_is_reused(void) {
  for (int count = 8; count <= 1 << 18; count *= 8) {
    for (int round = 0; round < 3; round++) {
      int *values = calloc(count, sizeof(int));
      CHECK(sum(values, count) == 0);
      use_as_scratch(values, count);
      free(round == 0 ? realloc(values, 16 * count) : values);
    }
  }
  int *mapped = mmap(NULL, sizeof(int[N]), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  use_as_scratch(mapped, N);
  CHECK(madvise(mapped, sizeof(int[N]), MADV_DONTNEED) == 0 && sum(mapped, N) == 0);
  // The host's side goes while the mapping lives.
#pragma omp target data map(to : mapped[0 : N])
  {
    munmap(mapped, sizeof(int[N]));
    use_as_scratch(mapped, N);
  }
}

// Each side keeps to its own part, and a change that is taken back is none.
static void parts(void) {
  static struct {
    int host, device, constant;
  } cells[256];
  int total = 0;
#pragma omp target data map(to : cells)
  for (int round = 1; round < 4; round++) {
    cells[0].constant = round % 2;
#pragma omp target teams distribute parallel for reduction(+ : total)
    for (int i = 0; i < 256; i++) total += (cells[i].device += 1) + (round == 2 ? cells[i].constant : 0);
    for (int i = 0; i < 256; i++) CHECK(++cells[i].host == round);
  }
  CHECK(total == 6 * 256);
}

static void unwritten_parts_are_only_copied(void) {
  static struct list {
    int length, items[7];
  } lists[64], first;
  memset(lists, 1, sizeof lists);
#pragma omp target teams distribute parallel for map(from : lists)
  for (int i = 0; i < 64; i++) lists[i].length = 1, lists[i].items[0] = i;
  *(volatile struct list *)&first = lists[9];
  CHECK(sum(first.items, first.length) == 9);
}

// Each side copies whole structures, and uses only the member that is current there.
static void stale_members_are_only_copied(void) {
  static struct particle {
    double position, force;
  } particles[256], saved[256], one;
  void *(*volatile copy)(void *, const void *, size_t) = memcpy;
  double total = 0;
#pragma omp target data map(to : particles) map(alloc : saved)
  {
    for (int i = 0; i < 256; i++) particles[i].position = 1;
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 256; i++) saved[i] = particles[i];
#pragma omp target teams distribute parallel for reduction(+ : total)
    for (int i = 0; i < 256; i++) total += particles[i].force = saved[i].force + 1;
    struct particle all[256];
    copy(all, particles, sizeof all);
    *(volatile double *)&one.force = particles[7].force;
    CHECK(all[9].position == 1 && total == 256);
  }
}

static void attached_pointers(void) {
  struct {
    int *values, count;
  } vector = {calloc(N, sizeof(int)), N};
#pragma omp target data map(to : vector) map(tofrom : vector.values[0 : N])
  for (int round = 0; round < 2; round++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) vector.values[i] += vector.count;
#pragma omp target update from(vector)
  }
  CHECK(vector.values[1] == 2 * N);
}

static void pointers_attached_by_a_kernel(void) {
  struct node {
    struct node *next;
    long value;
  } last = {NULL, 2}, first = {&last, 1};
#pragma omp target data map(to : first, last)
  {
#pragma omp target
    first.next = &last;
    CHECK(*(struct node *volatile *)&first.next == &last);
  }
}

static int cells[N];
static __attribute__((noinline)) int sum_own(const int *is_own) {
  int total = 0;
  for (int i = 0; i < N; i++)
    if (is_own[i]) total += cells[i];
  return total;
}

// The compiler loads every cell, and only then looks at the condition.
static void loads_ahead_of_a_condition(void) {
  static int is_own[N];
  for (int i = 0; i < N / 2; i++) is_own[i] = cells[i] = 1;
  use_as_scratch(cells + N / 2, N / 2);
  CHECK(sum_own(is_own) == N / 2);
}

static void output_overlaps_the_next_step(void) {
  static int field[N];
#pragma omp target data map(to : field)
  for (int step = 0; step < 3; step++) {
#pragma omp target update from(field)
#pragma omp target teams distribute parallel for nowait
    for (int i = 0; i < N; i++) field[i]++;
    // This is the latest that the host could read its snapshot.
#pragma omp taskwait
    CHECK(sum(field, N) == step * N);
  }
}

// As when a vector grows.
static void scratch_is_moved(void) {
  int *scratch = calloc(N, sizeof(int)), *larger = malloc(2 * N * sizeof(int));
  void *(*volatile copy)(void *, const void *, size_t) = memcpy;
#pragma omp target data map(alloc : scratch[0 : N])
  use_as_scratch(scratch, N);
  copy(larger, scratch, N * sizeof(int));
}

// Each section follows what could be the header of a short block from malloc.
static void elements_look_like_a_header(void) {
  long *values = malloc(sizeof(long[N]));
  for (int i = 0; i < N; i++) values[i] = 33;
  for (int start = 1; start <= 8; start++) {
#pragma omp target map(tofrom : values[start : N - start])
    values[N - 1]++;
  }
  CHECK(values[N - 1] == 41);
  free(values);
}

// As above, for a block with pages of its own, whose header starts a page.
static void elements_look_like_a_large_header(void) {
  enum { PAGE = 4096, LENGTH = 1 << 17 };
  static long fixed[LENGTH];
  long *allocated = calloc(LENGTH, sizeof(long)), *aligned = aligned_alloc(PAGE, sizeof fixed);
  long *mapped = mmap(0, sizeof fixed, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  long *arrays[] = {fixed, allocated, memset(aligned, 0, sizeof fixed), mapped};
  for (int i = 0; i < 4; i++) {
    long *values = arrays[i], start = (PAGE - (size_t)values % PAGE) / sizeof(long) + 2;
    values[start - 1] = 33 * PAGE + 2;
    // This splits the mapping at the header.
    madvise(&values[start - 2], PAGE, MADV_DONTDUMP);
#pragma omp target map(tofrom : values[start : LENGTH - start])
    values[LENGTH - 1]++;
    CHECK(values[LENGTH - 1] == 1);
  }
  free(allocated);
  free(aligned);
  munmap(mapped, sizeof fixed);
}

int main(int argc, char **argv) {
#define RUN(scenario) \
  if (strcmp(argv[1], #scenario) == 0) return scenario(), 0
  RUN(system_calls);
  RUN(children);
  RUN(signal_handlers);
  RUN(threads);
  RUN(host_starts_afresh);
  RUN(memory_is_reused);
  RUN(parts);
  RUN(unwritten_parts_are_only_copied);
  RUN(stale_members_are_only_copied);
  RUN(loads_ahead_of_a_condition);
  RUN(output_overlaps_the_next_step);
  RUN(scratch_is_moved);
  RUN(elements_look_like_a_header);
  RUN(elements_look_like_a_large_header);
  RUN(attached_pointers);
  RUN(pointers_attached_by_a_kernel);
  return 2;
}
