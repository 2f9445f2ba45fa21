// The host's cost of OpenMP constructs. Usage: operations CASE [SIZE]
#include "measure.h"
#include <omp.h>
#include <pthread.h>
#include <string.h>

static long size;
static char *buffer;

static void empty(long count) {
  while (count--) {
#pragma omp target
    {
    }
  }
}

#define EIGHT(DO, p) DO(p##0) DO(p##1) DO(p##2) DO(p##3) DO(p##4) DO(p##5) DO(p##6) DO(p##7)
#define THIRTY_TWO(DO) EIGHT(DO, a) EIGHT(DO, b) EIGHT(DO, c) EIGHT(DO, d)
#define DECLARE(name) double *name = arrays[next++];
#define TOUCH(name) name[0] += 1;

static double *arrays[32];

static void map_arrays(void) {
  for (int i = 0; i < 32; i++) {
    double *array = arrays[i] = calloc(64, sizeof(double));
#pragma omp target enter data map(to : array[0 : 64])
  }
}

static void pointers_8(long count) {
  int next = 0;
  EIGHT(DECLARE, a)
  while (count--) {
#pragma omp target
    {EIGHT(TOUCH, a)}
  }
}

static void pointers_32(long count) {
  int next = 0;
  THIRTY_TWO(DECLARE)
  while (count--) {
#pragma omp target
    {THIRTY_TWO(TOUCH)}
  }
}

static void reduction(long count) {
  while (count--) {
    double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) map(tofrom : sum)
    for (int i = 0; i < 1000; i++)
      sum += i;
  }
}

static void firstprivate(long count) {
  struct {
    double values[8];
  } parameters = {{1}};
  double *out = arrays[0];
  while (count--) {
#pragma omp target firstprivate(parameters)
    out[0] = parameters.values[0] + parameters.values[7];
  }
}

static void map_tofrom(long count) {
  char *data = buffer;
  while (count--) {
#pragma omp target map(tofrom : data[0 : size])
    data[0]++;
  }
}

static void update_to(long count) {
  double *array = arrays[0];
  while (count--) {
#pragma omp target update to(array[0 : 1])
  }
}

static void update_from(long count) {
  double *array = arrays[0];
  while (count--) {
#pragma omp target update from(array[0 : 1])
  }
}

// `size` mappings of 32 bytes, with as large a gap after each.
static void map_many(void) {
  for (long i = 0; i < size; i++) {
    char *piece = buffer + 64 * i;
#pragma omp target enter data map(alloc : piece[0 : 32])
  }
}

// Moves around the gaps, so that it does not just time the caches.
static void enter_exit(long count) {
  static long gap;
  while (count--) {
    gap = (gap + 7919) % size;
    char *piece = buffer + 64 * gap + 40;
#pragma omp target enter data map(to : piece[0 : 8])
#pragma omp target exit data map(delete : piece[0 : 8])
  }
}

static void alloc_free(long count) {
  while (count--) {
    void *memory = omp_target_alloc(4096, 0);
    if (!memory)
      exit(1);
    omp_target_free(memory, 0);
  }
}

static void prepare_chain(void) { least_batch = 1024; }

static void nowait_chain(long count) {
  static int order;
  while (count--) {
#pragma omp target nowait depend(inout : order)
    {
    }
  }
#pragma omp taskwait
}

static pthread_barrier_t gate;
static long shared_count;

static void *launch_when_told(void *unused) {
  for (;;) {
    pthread_barrier_wait(&gate);
    empty(shared_count);
    pthread_barrier_wait(&gate);
  }
  return unused;
}

static void start_threads(void) {
  pthread_barrier_init(&gate, NULL, size + 1);
  pthread_t thread;
  for (long i = 0; i < size; i++)
    pthread_create(&thread, NULL, launch_when_told, NULL);
}

// One operation is a launch on each of `size` threads.
static void threads(long count) {
  shared_count = count;
  pthread_barrier_wait(&gate);
  pthread_barrier_wait(&gate);
}

typedef struct {
  long key;
  double value;
} item;
#pragma omp declare mapper(whole : item x) map(x.key, x.value)

static void mapper(long count) {
  item *items = (item *)buffer;
  while (count--) {
#pragma omp target map(mapper(whole), tofrom : items[0 : size])
    items[0].key++;
  }
}

enum { ROWS = 1000, COLUMNS = 16 };
static double matrix[ROWS][COLUMNS];

static void map_matrix(void) {
#pragma omp target enter data map(to : matrix)
}

static void strided_to(long count) {
  while (count--) {
#pragma omp target update to(matrix[0 : ROWS][0 : 2])
  }
}

static void strided_from(long count) {
  while (count--) {
#pragma omp target update from(matrix[0 : ROWS][0 : 2])
  }
}

int main(int argc, char **argv) {
  size = argc > 2 && atol(argv[2]) ? atol(argv[2]) : 1;
  const struct {
    const char *name;
    void (*prepare)(void);
    void (*repeat)(long);
    int dispatches, copies;
  } cases[] = {
      {"empty", NULL, empty, 1, 0},
      {"pointers-8", map_arrays, pointers_8, 1, 0},
      {"pointers-32", map_arrays, pointers_32, 1, 0},
      {"reduction", NULL, reduction, 1, 2},
      {"firstprivate", map_arrays, firstprivate, 1, 0},
      {"map", NULL, map_tofrom, 1, 2},
      {"update-to", map_arrays, update_to, 0, 1},
      {"update-from", map_arrays, update_from, 0, 1},
      {"enter-exit", map_many, enter_exit, 0, 1},
      {"alloc", NULL, alloc_free, 0, 0},
      {"nowait", prepare_chain, nowait_chain, 1, 0},
      {"threads", start_threads, threads, size, 0},
      {"mapper", NULL, mapper, 1, 2},
      {"strided-to", map_matrix, strided_to, 0, 1},
      {"strided-from", map_matrix, strided_from, 0, 1},
  };
  for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {
    if (strcmp(cases[i].name, argv[1]) != 0)
      continue;
    buffer = calloc(size, 64);
    empty(1);
    if (cases[i].prepare)
      cases[i].prepare();
    measure(cases[i].repeat, cases[i].dispatches, cases[i].copies);
    return 0;
  }
  fprintf(stderr, "usage: operations CASE [SIZE]\n");
  return 2;
}
