// Runs seeded sequences of data constructs and regions, and prints what the program can see after
// each step. Every runtime must print the same. Usage: mapping_sequences FIRST_SEED COUNT
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { ARRAYS = 3, LENGTH = 24, STEPS = 60, MAX_DEPTH = 3 };

static unsigned arrays[ARRAYS][LENGTH];
// Which mapping each element is in, or 0. It keeps the steps from overlapping a mapping in part.
static int owner[ARRAYS][LENGTH], mappings;
static unsigned long long state;
static unsigned seen;
static int on_device;

static int below(int limit) {
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 33) % limit;
}

struct section {
  unsigned *p;
  int at, n, is_new;
};

// A section that lies inside one mapping, or touches none.
static struct section pick(void) {
  int array = below(ARRAYS), at = below(LENGTH), n = 1, *own = owner[array];
  for (int more = below(LENGTH); more && at + n < LENGTH && own[at + n] == own[at]; more--)
    n++;
  struct section section = {arrays[array], at, n, !own[at]};
  mappings++;
  for (int i = 0; section.is_new && i < n; i++)
    own[at + i] = mappings;
  return section;
}

static void report(const char *step) {
  unsigned hash = 0;
  printf("%-22s", step);
  for (int array = 0; array < ARRAYS; array++) {
    unsigned present = 0;
    for (int i = 0; i < LENGTH; i++) {
      hash = hash * 31 + arrays[array][i];
      if (omp_target_is_present(&arrays[array][i], 0))
        present |= 1u << i;
      else
        owner[array][i] = 0;
    }
    printf(" %06x", present);
  }
  printf(" host %08x device %08x\n", hash, seen);
}

// Gives a mapping that nothing was copied to defined contents.
static void define(struct section s) {
  unsigned *p = s.p, value = below(1000);
  int at = s.at, n = s.is_new ? s.n : 0;
#pragma omp target map(alloc : p[at : n])
  for (int i = at; i < at + n; i++)
    p[i] = value + i;
}

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define SECTION p[at : n]
#define STANDALONE(...)                                                                            \
  {                                                                                                \
    PRAGMA(omp target __VA_ARGS__)                                                                 \
    name = #__VA_ARGS__;                                                                           \
  }                                                                                                \
  break
// Reads the section, if it has been written, and changes it.
#define REGION(is_defined, ...)                                                                    \
  {                                                                                                \
    int reads = is_defined;                                                                        \
    PRAGMA(omp target __VA_ARGS__ map(seen))                                                       \
    for (int i = at; i < at + n; i++)                                                              \
      seen = seen * 31 + (p[i] = (reads ? p[i] * 3 : 0) + value);                                  \
    name = #__VA_ARGS__;                                                                           \
  }                                                                                                \
  break
#define BLOCK(is_defined, ...)                                                                     \
  {                                                                                                \
    PRAGMA(omp target data __VA_ARGS__) {                                                          \
      if (!is_defined)                                                                             \
        define(s);                                                                                 \
      report("data " #__VA_ARGS__);                                                                \
      for (int inner = depth < MAX_DEPTH ? below(5) : 0; inner; inner--)                           \
        step(depth + 1);                                                                           \
    }                                                                                              \
    name = "end data";                                                                             \
  }                                                                                                \
  break

struct record {
  char tag;
  unsigned first, middle[3], last, *pointer;
};

// Members, a partly mapped structure, and a pointer that is attached and later copied over.
static void use_record(unsigned *p, int at, int n, unsigned value) {
  struct record r = {1, value, {1, 2, 3}, 4, p};
  if (below(2)) {
#pragma omp target map(to : r.first) map(from : r.last) map(r.pointer[at : n], seen)
    seen += r.last = r.pointer[at] += r.first;
  } else {
#pragma omp target data map(r, r.pointer[at : n])
    {
      r.middle[1] = value;
#pragma omp target update to(r)
#pragma omp target map(seen)
      seen += r.last = r.pointer[at + n - 1] += r.middle[1];
#pragma omp target update from(r)
      seen += r.pointer == p;
    }
  }
  seen = seen * 31 + r.last + (r.pointer == p);
}

static void step(int depth) {
  struct section s = pick();
  unsigned *p = s.p, value = below(1000);
  int at = s.at, n = s.n;
  const char *name = "host writes";
  // clang-format off
  switch (below(24)) {
  case 0: case 1: STANDALONE(enter data map(to : SECTION));
  case 2: STANDALONE(enter data map(always, to : SECTION));
  case 3: STANDALONE(exit data map(from : SECTION));
  case 4: STANDALONE(exit data map(always, from : SECTION));
  case 5: STANDALONE(exit data map(release : SECTION));
  case 6: STANDALONE(exit data map(delete : SECTION));
  case 7: STANDALONE(update to(SECTION));
  case 8: STANDALONE(update from(SECTION));
  case 9: REGION(1, map(tofrom : SECTION));
  case 10: REGION(1, map(to : SECTION));
  case 11: REGION(!s.is_new, map(from : SECTION));
  case 12: REGION(1, map(always, tofrom : SECTION));
  case 13: REGION(!s.is_new, map(always, from : SECTION));
  case 14: if (s.is_new) break; REGION(1, map(present, alloc : SECTION));
  case 15: BLOCK(1, map(ompx_hold, tofrom : SECTION));
  case 16: BLOCK(0, map(ompx_hold, from : SECTION));
  case 17: BLOCK(1, map(ompx_hold, always, to : SECTION));
  // Without a hold, an inner step may unmap the section or map a part of it anew.
  case 18: BLOCK(1, map(tofrom : SECTION));
  // clang-format on
  case 19: {
#pragma omp target enter data map(alloc : SECTION)
    define(s);
    name = "enter data alloc";
    break;
  }
  case 20:
    use_record(p, at, n, value);
    name = "record";
    break;
  case 21:
    if (!s.is_new) {
      unsigned *inner = p + at;
#pragma omp target map(seen)
      seen += inner[n - 1]++;
    }
    name = "pointer into a mapping";
    break;
  default:
    for (int i = at; i < at + n; i++)
      p[i] += value;
  }
  report(name);
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
#pragma omp target map(from : on_device)
  on_device = !omp_is_initial_device();
  for (int seed = atoi(argv[1]); seed < atoi(argv[1]) + atoi(argv[2]); seed++) {
    printf("seed %d\n", seed);
    state = seed;
    for (int i = 0; i < STEPS; i++)
      step(0);
    for (int i = 0; i < ARRAYS * LENGTH; i++) {
      unsigned *element = &arrays[i / LENGTH][i % LENGTH];
#pragma omp target exit data map(delete : element[0 : 1])
    }
    report("all deleted");
  }
  return !on_device;
}
