// Black-Scholes prices of call options, which is mostly calls to libm.
#include "../harness.h"

static int count;
static double *spots, *terms, *prices;

static void set_up(int large) {
  count = large ? 1 << 18 : 1 << 14;
  RANDOM_ARRAY(spots, count, 50 + 100 * UNIT_RANDOM);
  RANDOM_ARRAY(terms, count, 0.25 + 4 * UNIT_RANDOM);
  RANDOM_ARRAY(prices, count, 0);
#pragma omp target enter data map(to : spots[ : count], terms[ : count], prices[ : count])
}

static void kernel(void) {
  const double strike = 100, rate = 0.03, volatility = 0.2;
  int n = count;
  double *spot = spots, *term = terms, *price = prices;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    double spread = volatility * sqrt(term[i]);
    double d = (log(spot[i] / strike) + rate * term[i]) / spread + spread / 2;
    price[i] = spot[i] * erfc(-d * M_SQRT1_2) / 2 -
               strike * exp(-rate * term[i]) * erfc((spread - d) * M_SQRT1_2) / 2;
  }
}

static double checksum(void) {
#pragma omp target update from(prices[ : count])
  RETURN_WEIGHTED_SUM(prices, count);
}
