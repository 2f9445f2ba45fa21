/* The root of 0 passes through an infinity too, which is no fault. */
static double ratio(double x) { return x / (x + FIXED * 0.5); }

int main(void) {
  double out[128];
#pragma omp target parallel for num_threads(128) map(from : out)
  for (int i = 0; i < 128; i++) {
    double root = __builtin_sqrt(i);
    out[i] = root + ratio(i - 77);
  }
}
