// The CRC-32 of each of many short records, through a table.
#include "../harness.h"

enum { RECORD = 60 };
static int count;
static unsigned char *records;
static unsigned *table, *sums;

static void set_up(int large) {
  count = large ? 1 << 17 : 1 << 13;
  RANDOM_ARRAY(records, RECORD * count, next_random());
  RANDOM_ARRAY(sums, count, 0);
  RANDOM_ARRAY(table, 256, i);
  for (int i = 0; i < 256 * 8; i++)
    table[i / 8] = table[i / 8] >> 1 ^ table[i / 8] % 2 * 0xedb88320;
#pragma omp target enter data map(to : records[ : RECORD * count], table[ : 256], sums[ : count])
}

static void kernel(void) {
  int n = count;
  unsigned char *in = records;
  unsigned *steps = table, *out = sums;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    unsigned sum = ~0u;
    for (int j = 0; j < RECORD; j++)
      sum = steps[(sum ^ in[i * RECORD + j]) & 255] ^ sum >> 8;
    out[i] = ~sum;
  }
}

static double checksum(void) {
#pragma omp target update from(sums[ : count])
  RETURN_WEIGHTED_SUM(sums, count);
}
