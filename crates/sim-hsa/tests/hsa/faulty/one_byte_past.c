/* The terminator is written one byte past the mapped section. */
int main(void) {
  static char storage[64];
  char *text = storage;
  int length = 13;
#pragma omp target teams distribute parallel for map(from : text[0 : length + FIXED]) num_teams(2) thread_limit(8)
  for (int i = 0; i <= length; i++) text[i] = i < length ? 'x' : 0;
}
