// Division, conversions and bit operations match the host bit for bit.
#include "check.h"
#include <stdint.h>

enum { N = 300, RESULTS = 16 };

static uint64_t bits_of(double value) {
  union {
    double value;
    uint64_t bits;
  } both = {value};
  return both.bits;
}

static void evaluate(uint64_t a, uint64_t b, uint64_t *out) {
  *out++ = a / b;
  *out++ = (int64_t)a % (int64_t)b;
  *out++ = (uint32_t)a / (uint32_t)b;
  *out++ = (int32_t)a % (int32_t)b;
  *out++ = (int16_t)a / (int16_t)b;
  *out++ = (uint8_t)a % (uint8_t)b;
  *out++ = a * b;
  *out++ = (unsigned __int128)a * b >> 64;
  *out++ = (int64_t)a >> b % 64;
  *out++ = __builtin_popcountll(a) + 100 * __builtin_clzll(b) + 10000 * __builtin_ctzll(a);
  *out++ = __builtin_bswap64(a) ^ __builtin_bitreverse32(b);
  *out++ = bits_of((double)a / (double)(int64_t)b);
  *out++ = bits_of((float)(int32_t)a / (float)b);
  *out++ = bits_of(__builtin_fma((int32_t)a, 1e-3, (uint32_t)b));
  *out++ = (int64_t)((double)(int64_t)a / 3);
  *out++ = (uint32_t)((float)(a >> 34) * 1.5f);
}

static uint64_t input[N + 1], device[N][RESULTS];

int main(void) {
  uint64_t state = 1;
  for (int i = 0; i <= N; i++)
    input[i] = state = state * 6364136223846793005u + 1442695040888963407u;
#pragma omp target teams distribute parallel for map(to : input) map(from : device, ran_on_device)
  for (int i = 0; i < N; i++) {
    evaluate(input[i], input[i + 1] >> i % 60 | 1, device[i]);
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++) {
    uint64_t host[RESULTS];
    evaluate(input[i], input[i + 1] >> i % 60 | 1, host);
    for (int r = 0; r < RESULTS; r++)
      CHECK(device[i][r] == host[r]);
  }
  return finish();
}
