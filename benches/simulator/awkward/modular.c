// Modular powers of 64-bit numbers, through 128-bit products and remainders.
#include "../harness.h"

static int count;
static uint64_t *moduli;
static unsigned *powers;

static void set_up(int large) {
  count = large ? 1 << 14 : 1 << 10;
  RANDOM_ARRAY(moduli, count, (uint64_t)next_random() << 30 | next_random() | 1);
  RANDOM_ARRAY(powers, count, 0);
#pragma omp target enter data map(to : moduli[ : count], powers[ : count])
}

static void kernel(void) {
  int n = count;
  uint64_t *in = moduli;
  unsigned *out = powers;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    uint64_t modulus = in[i], base = i + 2, power = 1;
    for (uint64_t exponent = modulus - 1; exponent; exponent /= 2) {
      if (exponent % 2)
        power = (unsigned __int128)power * base % modulus;
      base = (unsigned __int128)base * base % modulus;
    }
    out[i] = power;
  }
}

static double checksum(void) {
#pragma omp target update from(powers[ : count])
  RETURN_WEIGHTED_SUM(powers, count);
}
