// The device's maths library against the host's, in both precisions.
#include "check.h"
#include <math.h>

enum { POINTS = 70, FUNCTIONS = 20 };

#define EVALUATE(f, x)                                                                      \
  {sin##f(x),        cos##f(x * 1000),    tan##f(x),   asin##f(x / 8), atan2##f(x, 2),      \
   exp##f(x),        exp2##f(-x),         log##f(x),   log10##f(x),    log1p##f(x),         \
   pow##f(x, x / 4), sqrt##f(x),          cbrt##f(x),  tanh##f(x),     erf##f(x),           \
   hypot##f(x, 3),   fmod##f(x * 9, 2.5), floor##f(x), round##f(x),    ldexp##f(x, 5)}

struct results {
  double wide[FUNCTIONS];
  float narrow[FUNCTIONS];
};

static struct results evaluate(int point) {
  double x = 0.0625 + point * 0.109375;
  float y = x;
  return (struct results){EVALUATE(, x), EVALUATE(f, y)};
}

int main(void) {
  struct results device[POINTS];
#pragma omp target teams distribute parallel for map(from : device, ran_on_device)
  for (int i = 0; i < POINTS; i++) {
    device[i] = evaluate(i);
    MARK_DEVICE();
  }
  for (int i = 0; i < POINTS; i++) {
    struct results host = evaluate(i);
    for (int f = 0; f < FUNCTIONS; f++) {
      CHECK(fabs(device[i].wide[f] - host.wide[f]) <= 2e-15 * fabs(host.wide[f]));
      CHECK(fabsf(device[i].narrow[f] - host.narrow[f]) <= 1e-6f * fabsf(host.narrow[f]));
    }
  }
  return finish();
}
