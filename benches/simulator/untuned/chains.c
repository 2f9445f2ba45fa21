// Looks keys up in a hash table with chains of structures.
#include "../harness.h"

struct entry {
  int key, next;
  double value;
};
static int count;
static struct entry *entries;
static int *heads, *keys;
static double *values;

static void set_up(int large) {
  count = large ? 1 << 19 : 1 << 15;
  RANDOM_ARRAY(heads, count / 4, -1);
  RANDOM_ARRAY(entries, count, ((struct entry){next_random() % count, 0, i}));
  RANDOM_ARRAY(keys, count, next_random() % count);
  RANDOM_ARRAY(values, count, 0);
  for (int i = 0; i < count; i++) {
    entries[i].next = heads[entries[i].key / 4];
    heads[entries[i].key / 4] = i;
  }
#pragma omp target enter data map(to : entries[ : count], heads[ : count / 4], keys[ : count], values[ : count])
}

static void kernel(void) {
  int n = count, *head = heads, *key = keys;
  struct entry *entry = entries;
  double *out = values;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    int at = head[key[i] / 4];
    while (at >= 0 && entry[at].key != key[i])
      at = entry[at].next;
    out[i] = at < 0 ? 0 : entry[at].value;
  }
}

static double checksum(void) {
#pragma omp target update from(values[ : count])
  RETURN_WEIGHTED_SUM(values, count);
}
