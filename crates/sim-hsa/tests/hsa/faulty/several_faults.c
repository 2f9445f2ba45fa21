/* Two faults, each of which happens in many threads and in each of three launches. */
int main(void) {
  int sum = 0, scale[256], out[256];
  for (int round = 0; round < 3; round++) {
#pragma omp target parallel for map(sum) IF_FIXED(reduction(+ : sum))
    for (int i = 0; i < 256; i++) sum += i;
#pragma omp target parallel for map(alloc : scale) map(from : out)
    for (int i = 0; i < 256; i++) out[i] = FIXED ? i : 3 * scale[i];
  }
}
