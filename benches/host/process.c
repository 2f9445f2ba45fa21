// Runs a program several times, and prints its best time in nanoseconds and its least peak memory in KiB.
#include "measure.h"
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  double best = 1e18;
  long least = 1L << 60;
  for (int run = 0; argc > 1 && run < BATCHES; run++) {
    double start = now();
    pid_t child = fork();
    if (child == 0) {
      execv(argv[1], argv + 1);
      _exit(127);
    }
    int status;
    struct rusage usage;
    if (wait4(child, &status, 0, &usage) != child || status != 0) {
      fprintf(stderr, "%s failed, or sent no kernel\n", argv[1]);
      return 1;
    }
    double time = now() - start;
    best = time < best ? time : best;
    least = usage.ru_maxrss < least ? usage.ru_maxrss : least;
  }
  printf("%.0f - - - %ld\n", best, least);
  return argc < 2;
}
