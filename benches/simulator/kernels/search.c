// Binary searches for random keys in a sorted table.
#include "../harness.h"

static int count, entries;
static int *keys, *table, *places;

static void set_up(int large) {
  int last = 0;
  count = large ? 400000 : 20000;
  entries = large ? 1000000 : 5000;
  RANDOM_ARRAY(table, entries, last += 1 + next_random() % 8);
  RANDOM_ARRAY(keys, count, next_random() % last);
  RANDOM_ARRAY(places, count, 0);
#pragma omp target enter data map(to : keys[ : count], table[ : entries], places[ : count])
}

static void kernel(void) {
  int n = count, m = entries, *key = keys, *sorted = table, *place = places;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    int low = 0, high = m;
    while (low < high) {
      int middle = low + (high - low) / 2;
      if (sorted[middle] < key[i])
        low = middle + 1;
      else
        high = middle;
    }
    place[i] = low;
  }
}

static double checksum(void) {
#pragma omp target update from(places[ : count])
  RETURN_WEIGHTED_SUM(places, count);
}
