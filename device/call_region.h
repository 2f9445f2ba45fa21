// Calls the code of a parallel region, which may take any number of arguments.

// A region's code takes two thread numbers, then a pointer-sized argument for each variable.
typedef void (*region_t)(void);

enum { MAX_ARGUMENTS = 256 };

#define REPEAT_1(X, i) X(i)
#define REPEAT_2(X, i) REPEAT_1(X, i) REPEAT_1(X, i + 1)
#define REPEAT_4(X, i) REPEAT_2(X, i) REPEAT_2(X, i + 2)
#define REPEAT_8(X, i) REPEAT_4(X, i) REPEAT_4(X, i + 4)
#define REPEAT_16(X, i) REPEAT_8(X, i) REPEAT_8(X, i + 8)
#define REPEAT_32(X, i) REPEAT_16(X, i) REPEAT_16(X, i + 16)
#define REPEAT_64(X, i) REPEAT_32(X, i) REPEAT_32(X, i + 32)
#define REPEAT_256(X) REPEAT_64(X, 0) REPEAT_64(X, 64) REPEAT_64(X, 128) REPEAT_64(X, 192)
#define IF_0(...)
#define IF_1(...) __VA_ARGS__
// X(0) to X(n - 1), where the other arguments are the bits of n.
#define REPEAT(X, a, b, c, d, e, f)                                                                      \
  IF_##a(REPEAT_32(X, 0)) IF_##b(REPEAT_16(X, 32 * a)) IF_##c(REPEAT_8(X, 32 * a + 16 * b))              \
  IF_##d(REPEAT_4(X, 32 * a + 16 * b + 8 * c)) IF_##e(REPEAT_2(X, 32 * a + 16 * b + 8 * c + 4 * d))      \
  IF_##f(REPEAT_1(X, 32 * a + 16 * b + 8 * c + 4 * d + 2 * e))
#define PARAMETER(i) , void *
#define ARGUMENT(i) , arguments[i]
#define CALL_WITH(a, b, c, d, e, f)                                                \
  case 0b##a##b##c##d##e##f:                                                       \
    return ((void (*)(int32_t *, int32_t *REPEAT(PARAMETER, a, b, c, d, e, f)))region)( \
        &thread, &zero REPEAT(ARGUMENT, a, b, c, d, e, f));
#define CALLS_2(...) CALL_WITH(__VA_ARGS__, 0) CALL_WITH(__VA_ARGS__, 1)
#define CALLS_4(...) CALLS_2(__VA_ARGS__, 0) CALLS_2(__VA_ARGS__, 1)
#define CALLS_8(...) CALLS_4(__VA_ARGS__, 0) CALLS_4(__VA_ARGS__, 1)
#define CALLS_16(...) CALLS_8(__VA_ARGS__, 0) CALLS_8(__VA_ARGS__, 1)

// The calling convention lets a function ignore arguments after its last.
__attribute__((noinline, optnone)) static void call_with_padding(region_t region, int32_t thread, void **given, size_t count) {
  if (count > MAX_ARGUMENTS)
    STOP("a parallel region uses more than 256 variables from outside it; gather some in a struct");
  void *arguments[MAX_ARGUMENTS];
  int32_t zero = 0;
  for (size_t i = 0; i < MAX_ARGUMENTS; i++)
    arguments[i] = i < count ? given[i] : NULL;
  ((void (*)(int32_t *, int32_t *REPEAT_256(PARAMETER)))region)(&thread, &zero REPEAT_256(ARGUMENT));
}

__attribute__((const)) void *__omprtl_hide_until_inlined(void *pointer);

// The count is a constant, so one call remains. With the exact type, it can be inlined.
INLINE static void call_region(region_t region, int32_t thread, void **arguments, size_t count) {
  // If the optimiser put each region of the program into this function before inlining it, nested
  // regions would make it recursive. Clang marks regions as never recursive, so the stack would be too small.
#if __clang_major__ >= 18
  region = __omprtl_hide_until_inlined(region);
#endif
  int32_t zero = 0;
  switch (count) {
    CALLS_16(0, 0)
    CALLS_16(0, 1)
    CALLS_16(1, 0)
  default:
    call_with_padding(region, thread, arguments, count);
  }
}
