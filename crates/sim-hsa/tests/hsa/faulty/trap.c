/* One thread finds a bad value and traps. */
int main(void) {
  int values[200] = {[70] = FIXED ? 1 : -1};
#pragma omp target teams distribute parallel for map(to : values) num_teams(4) thread_limit(64)
  for (int i = 0; i < 200; i++)
    if (values[i] < 0) __builtin_trap();
}
