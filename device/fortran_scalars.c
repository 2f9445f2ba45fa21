// Fortran's intrinsics on numbers and text, for which flang calls its runtime.

INLINE static int exponent_of(double x) { return __builtin_amdgcn_frexp_exp(x); }

// Exact, unlike the GPU's own remainder. Each step removes a multiple of the divisor that is small
// enough for the fused multiply-add to make no error.
static double remainder_of(double dividend, double divisor) {
  double rest = __builtin_fabs(dividend), unit = __builtin_fabs(divisor);
  if (!__builtin_isfinite(rest) || !(unit > 0))
    return __builtin_nan("");
  while (rest >= unit) {
    double part = __builtin_amdgcn_ldexp(unit, MAX(exponent_of(rest) - exponent_of(unit) - 50, 0));
    rest = __builtin_fma(-__builtin_trunc(rest / part), part, rest);
    rest += rest < 0 ? part : 0;
  }
  return __builtin_copysign(rest, dividend);
}

// Every single-precision number is a normal double, so these work in double precision.
#define REAL_FUNCTIONS(kind, T, digits, tiny)                                                             \
  T _FortranAModReal##kind(T a, T p, const char *, int32_t) { return remainder_of(a, p); }                \
                                                                                                          \
  T _FortranAModuloReal##kind(T a, T p, const char *, int32_t) {                                          \
    T rest = remainder_of(a, p);                                                                          \
    return rest == 0 ? __builtin_copysign(0, p) : (rest < 0) != (p < 0) ? rest + p : rest;                \
  }                                                                                                       \
                                                                                                          \
  int32_t _FortranAExponent##kind##_4(T x) { return __builtin_isfinite(x) ? exponent_of(x) : INT32_MAX; } \
  int64_t _FortranAExponent##kind##_8(T x) { return __builtin_isfinite(x) ? exponent_of(x) : INT64_MAX; } \
  T _FortranAFraction##kind(T x) { return __builtin_isfinite(x) ? __builtin_amdgcn_frexp_mant(x) : x - x; } \
  T _FortranAScale##kind(T x, int64_t by) { return __builtin_amdgcn_ldexp(x, MAX(MIN(by, 4096), -4096)); } \
  T _FortranASetExponent##kind(T x, int64_t to) { return _FortranAScale##kind(_FortranAFraction##kind(x), to); } \
  T _FortranARRSpacing##kind(T x) { return __builtin_fabs(_FortranASetExponent##kind(x, digits)); }       \
                                                                                                          \
  T _FortranASpacing##kind(T x) {                                                                         \
    T spacing = x == 0 ? 0 : _FortranAScale##kind(1, exponent_of(x) - digits);                            \
    return __builtin_isfinite(x) ? MAX(spacing, tiny) : x - x;                                            \
  }
REAL_FUNCTIONS(4, float, __FLT_MANT_DIG__, __FLT_MIN__)
REAL_FUNCTIONS(8, double, __DBL_MANT_DIG__, __DBL_MIN__)

// `nearest` signals floating-point exceptions, which device code cannot test for.
int32_t _FortranAMapException(int32_t exceptions) { return exceptions; }
void _FortranAferaiseexcept(int32_t) {}

// The length of a vector, scaled so that no square overflows.
struct norm {
  double scale, sum;
};

INLINE static struct norm add_to_norm(struct norm norm, double x) {
  x = __builtin_fabs(x);
  if (x > norm.scale)
    return (struct norm){x, 1 + norm.sum * (norm.scale / x) * (norm.scale / x)};
  return (struct norm){norm.scale, norm.sum + (x == norm.scale ? 1 : (x / norm.scale) * (x / norm.scale))};
}

INLINE static double norm_value(struct norm norm) { return norm.scale * __builtin_sqrt(norm.sum); }

REPLACEABLE double hypot(double x, double y) { return norm_value(add_to_norm(add_to_norm((struct norm){}, x), y)); }
REPLACEABLE float hypotf(float x, float y) { return __builtin_sqrt((double)x * x + (double)y * y); }

// Divides a + bi by c + di, by Smith's method.
REPLACEABLE _Complex double __divdc3(double a, double b, double c, double d) {
  if (__builtin_fabs(c) >= __builtin_fabs(d)) {
    double ratio = d == 0 ? 0 : d / c, scale = c + d * ratio;
    return __builtin_complex((a + b * ratio) / scale, (b - a * ratio) / scale);
  }
  double ratio = c / d, scale = c * ratio + d;
  return __builtin_complex((a * ratio + b) / scale, (b * ratio - a) / scale);
}

REPLACEABLE _Complex float __divsc3(float a, float b, float c, float d) { return __divdc3(a, b, c, d); }

int32_t _FortranACharacterCompareScalar1(const uint8_t *left, const uint8_t *right, size_t left_length, size_t right_length) {
  for (size_t i = 0; i < MAX(left_length, right_length); i++) {
    uint8_t a = i < left_length ? left[i] : ' ', b = i < right_length ? right[i] : ' ';
    if (a != b)
      return a < b ? -1 : 1;
  }
  return 0;
}

int64_t _FortranAIndex1(const uint8_t *text, int64_t length, const uint8_t *part, int64_t part_length, bool backwards) {
  for (int64_t i = 0, last = length - part_length; i <= last; i++)
    if (compare_bytes(text + (backwards ? last - i : i), part, part_length, false) == 0)
      return 1 + (backwards ? last - i : i);
  return 0;
}

void _FortranATrim(struct descriptor *result, const struct descriptor *text, const char *, int32_t) {
  size_t length = text->element_bytes;
  while (length && text->data[length - 1] == ' ')
    length--;
  describe_result(result, CHARACTER, length, 0);
  allocate_array(result);
  copy_elements(result, text);
}

void _FortranAAdjustl(struct descriptor *result, const struct descriptor *text, const char *, int32_t) {
  make_contiguous_copy(result, text);
  for (size_t i = 0, length = text->element_bytes; i < element_count(text); i++) {
    char *to = element(result, i);
    size_t blanks = 0;
    while (blanks < length && to[blanks] == ' ')
      blanks++;
    for (size_t at = 0; at < length; at++)
      to[at] = at + blanks < length ? to[at + blanks] : ' ';
  }
}
