// waste [mended]: a time-stepping loop that moves its data in every step, or only once.
enum { N = 1024, STEPS = 4 };
static double field[N], weights[N], result[N];

int main(int argc, char **argv) {
  int mended = argc > 1;
  for (int i = 0; i < N; i++) weights[i] = i;
#pragma omp target data map(to : weights, field) map(from : result) if (mended)
  for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute parallel for map(tofrom : field) map(to : weights)
    for (int i = 0; i < N; i++) field[i] += weights[i];
    if (step < STEPS - 1) continue;
#pragma omp target teams distribute parallel for map(tofrom : field) map(from : result)
    for (int i = 0; i < N; i++) result[i] = field[i];
#pragma omp target data map(to : result) if (!mended)
    {
#pragma omp target update from(result) if (!mended)
#pragma omp target update from(result) if (!mended)
    }
  }
  return result[3] != 3 * STEPS;
}
