// The edit distance between pairs of words, by dynamic programming.
#include "../harness.h"

static int count, length = 24;
static char *letters;
static int *distances;

static void set_up(int large) {
  count = large ? 1 << 15 : 1 << 11;
  RANDOM_ARRAY(letters, (count + 1) * length, 'a' + next_random() % 4);
  RANDOM_ARRAY(distances, count, 0);
#pragma omp target enter data map(to : letters[ : (count + 1) * length], distances[ : count])
}

static void kernel(void) {
  int n = count, m = length, *out = distances;
  char *text = letters;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    char *a = text + i * m, *b = a + m;
    int row[65];
    for (int k = 0; k <= m; k++)
      row[k] = k;
    for (int j = 0; j < m; j++) {
      int diagonal = row[0]++;
      for (int k = 1; k <= m; k++) {
        int gap = 1 + (row[k] < row[k - 1] ? row[k] : row[k - 1]);
        int change = diagonal + (a[j] != b[k - 1]);
        diagonal = row[k];
        row[k] = gap < change ? gap : change;
      }
    }
    out[i] = row[m];
  }
}

static double checksum(void) {
#pragma omp target update from(distances[ : count])
  RETURN_WEIGHTED_SUM(distances, count);
}
