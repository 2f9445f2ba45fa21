/* `weights` is only allocated on the device; it should be mapped `to`. */
int main(void) {
  double weights[8] = {1, 2, 3, 4, 5, 6, 7, 8}, result;
#if FIXED
#pragma omp target map(to : weights) map(from : result)
#else
#pragma omp target map(alloc : weights) map(from : result)
#endif
  result = weights[3] > 2 ? weights[4] : 0;
  return result != 5;
}
