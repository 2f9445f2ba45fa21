// Prints, for a kernel of about a second: its seconds, those of the whole process's processor time,
// the percentage of a core that the waiting thread took, and the ioctls. It is the best of three.
#include "../host/measure.h"

enum { POINTS = 1 << 15, STEPS = 250000 };
static float points[POINTS];

static void iterate(int steps) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < POINTS; i++) {
    float x = 0.1f + 0.5f * i / POINTS;
    for (int step = 0; step < steps; step++)
      x = 2.5f * x * (1 - x);
    points[i] = x;
  }
}

static double used(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void) {
  double best = 1e18, work = 0, share = 0, ioctls = 0;
#pragma omp target data map(from : points)
  {
    iterate(1000);
    for (int round = 0; round < 3; round++) {
      double calls = counter("ioctls"), start = now();
      double by_process = used(CLOCK_PROCESS_CPUTIME_ID), by_thread = used(CLOCK_THREAD_CPUTIME_ID);
      iterate(STEPS);
      double time = now() - start;
      if (time < best) {
        best = time;
        work = used(CLOCK_PROCESS_CPUTIME_ID) - by_process;
        share = 100 * (used(CLOCK_THREAD_CPUTIME_ID) - by_thread) / time;
        ioctls = counter("ioctls") - calls;
      }
    }
  }
  // The map's fixed point.
  if (counter("dispatches") < 4 || !(points[7] > 0.599f && points[7] < 0.601f))
    return 1;
  if (is_on_rocr())
    printf("%.2f | %.2f | %.2f | %.0f\n", best / 1e9, work / 1e9, share, ioctls);
  else
    printf("%.2f | %.2f | - | -\n", best / 1e9, work / 1e9);
}
