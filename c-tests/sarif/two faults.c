/* With an argument, it has a race and makes a NaN. */
int main(int argc, char **argv) {
  double last = 0, ratio[64];
  int is_faulty = argc > 1;
#pragma omp target parallel for map(last) map(from : ratio)
  for (int i = 0; i < 64; i++) {
    if (is_faulty || i == 63)
      last = i;
    ratio[i] = (double)i / (i + !is_faulty);
  }
  return 0;
}
