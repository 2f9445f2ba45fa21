// What the device prints equals what the host's printf makes of the same calls.
#include "check.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 200, CAPACITY = 1 << 16 };

static void print_samples(int seed) {
  char unterminated[4] = {'a', 'b', 'c', (char)('a' + seed)};
  printf("no arguments, 100%%\n");
  printf("%d %u %ld %#llx %hhd %c\n", -seed, 4000000000u, -(1L << 40), 0xfeedfacecafeULL, 300, 'A' + seed);
  printf("%d %.3f %d %e %-8g|\n", seed, seed / 7.0, seed, 1e100, 0.5f);
  printf("[%s] [%12s] [%.4s] [%*d] [%.*s]\n", "text", "padded", unterminated, 6, seed, 2, unterminated);
}

int main(void) {
  static char text[CAPACITY];
  FILE *captured = tmpfile();
  int terminal = dup(STDOUT_FILENO), seed = 3;
  dup2(fileno(captured), STDOUT_FILENO);

  print_samples(seed);
  fflush(stdout);
  long length = lseek(STDOUT_FILENO, 0, SEEK_CUR);
#pragma omp target map(ran_on_device)
  print_samples(seed), MARK_DEVICE();
#pragma omp target teams distribute parallel for
  for (int i = 0; i < THREADS; i++)
    printf("thread %d\n", i);

  fflush(stdout);
  dup2(terminal, STDOUT_FILENO);
  CHECK(pread(fileno(captured), text, CAPACITY - 1, 0) > 2 * length);
  CHECK(memcmp(text, text + length, length) == 0);
  int seen[THREADS] = {0}, thread, used;
  for (char *at = text + 2 * length; sscanf(at, "thread %d\n%n", &thread, &used) == 1; at += used)
    seen[thread]++;
  for (int i = 0; i < THREADS; i++)
    CHECK(seen[i] == 1);
  if (failures)
    fputs(text, stderr);
  return finish();
}
