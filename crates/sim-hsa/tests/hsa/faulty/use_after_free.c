/* A device address is kept after its mapping has ended. */
int main(void) {
  int values[100] = {0}, *kept, result;
#pragma omp target enter data map(to : values) if (FIXED)
#pragma omp target data map(to : values) use_device_addr(values)
  kept = values;
#pragma omp target is_device_ptr(kept) map(from : result)
  result = kept[5];
#pragma omp target exit data map(release : values) if (FIXED)
  return result;
}
