/* The recursion is far deeper than a thread's stack. */
static int depth(int n) {
  volatile int frame = n;
  return n ? depth(n - 1) + frame : 0;
}

int main(void) {
  int n = FIXED ? 10 : 100000;
#pragma omp target map(tofrom : n)
  n = depth(n);
}
