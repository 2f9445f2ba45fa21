// What generated kernels share. Every operation here is defined for all operands, and gives the
// same bits on the host and on the device. GROUPS, GROUP_SIZE and ROWS are defined by the test.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long i64;
typedef unsigned long u64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

#define INLINE static inline
#define CALLED static __attribute__((noinline, unused))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define INTEGERS(X) X(i8) X(u8) X(i16) X(u16) X(i32) X(u32) X(i64) X(u64)
#define TYPES(X) INTEGERS(X) X(f16) X(f32) X(f64)

#define INPUT_FIELD(T) T T##s[64];
typedef struct { TYPES(INPUT_FIELD) } Input;

// Row 0 holds global sums, 1 the LDS sums, 2 a cell for each thread, and the rest traces.
typedef u64 Row[GROUPS * GROUP_SIZE];

// In each phase, a thread writes its own slots of one half and reads any slot of the other.
#define SLOT_FIELD(T) T T##s[2 * GROUP_SIZE];
typedef struct { TYPES(SLOT_FIELD) } Half;
typedef struct { Half halves[2]; u64 sums[16], cells[GROUP_SIZE]; } Shared;

#define PAIR(T) typedef T T##x2 __attribute__((ext_vector_type(2), aligned(sizeof(T))));
TYPES(PAIR)

#define INTEGER_HELPERS(T)                                                                  \
  INLINE T canonical_##T(T a) { return a; }                                                 \
  INLINE T divisor_##T(T b) { return b == 0 || b == (T)-1 ? 3 : b; }                        \
  INLINE u32 count_##T(u32 n) { return n % (8 * sizeof(T)); }                               \
  INLINE T min_##T(T a, T b) { return a < b ? a : b; }                                      \
  INLINE T max_##T(T a, T b) { return a > b ? a : b; }                                      \
  INLINE T fold_##T(T##x2 v) { return v.x ^ (T)(v.y * 3); }                                 \
  INLINE T add_saturating_##T(T a, T b) { return __builtin_elementwise_add_sat((T##x2)a, (T##x2)b).x; } \
  INLINE T sub_saturating_##T(T a, T b) { return __builtin_elementwise_sub_sat((T##x2)a, (T##x2)b).x; } \
  INLINE T overflow_##T(T a, T b) {                                                         \
    T sum, difference, product;                                                             \
    int flags = __builtin_add_overflow(a, b, &sum) + 2 * __builtin_sub_overflow(a, b, &difference); \
    return flags + 4 * __builtin_mul_overflow(a, b, &product) + (sum ^ product);            \
  }                                                                                         \
  INLINE T swap_if_##T(T *cell, T expected, T value) {                                      \
    __atomic_compare_exchange_n(cell, &expected, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED); \
    return expected;                                                                        \
  }
INTEGERS(INTEGER_HELPERS)

// C leaves open the bits of a NaN, so a marker number stands for it. So too the sign of the zero
// that fmin and fmax return, which adding zero removes.
#define FLOAT_HELPERS(T, BITS, FOR_NAN, SUFFIX)                                             \
  INLINE BITS bits_##T(T a) { return a != a ? FOR_NAN : ((union { T f; BITS u; }){a}).u; }  \
  INLINE T canonical_##T(T a) { return ((union { BITS u; T f; }){bits_##T(a)}).f; }         \
  INLINE T min_##T(T a, T b) { return (T)__builtin_fmin##SUFFIX(a, b) + (T)0; }             \
  INLINE T max_##T(T a, T b) { return (T)__builtin_fmax##SUFFIX(a, b) + (T)0; }             \
  INLINE T abs_##T(T a) { return __builtin_fabs##SUFFIX(a); }                               \
  INLINE T sqrt_##T(T a) { return __builtin_sqrt##SUFFIX(a); }                              \
  INLINE T floor_##T(T a) { return __builtin_floor##SUFFIX(a); }                            \
  INLINE T ceil_##T(T a) { return __builtin_ceil##SUFFIX(a); }                              \
  INLINE T trunc_##T(T a) { return __builtin_trunc##SUFFIX(a); }                            \
  INLINE T rint_##T(T a) { return __builtin_rint##SUFFIX(a); }                              \
  INLINE T round_##T(T a) { return __builtin_round##SUFFIX(a); }                            \
  INLINE T ldexp_##T(T a, i8 n) { return __builtin_ldexp##SUFFIX(a, n / 4); }               \
  INLINE T copysign_##T(T a, T b) { return __builtin_copysign##SUFFIX(a, canonical_##T(b)); } \
  INLINE T within_##T(T a, f32 low, f32 high) { return a > low && a < high ? a : (T)1; }    \
  INLINE T fold_##T(T##x2 v) { return v.x - v.y; }                                          \
  INLINE T frexp_##T(T a) {                                                                 \
    int exponent;                                                                           \
    T mantissa = __builtin_frexp##SUFFIX(a, &exponent);                                     \
    return __builtin_isfinite(a) ? (T)(mantissa * (T)exponent) : a;                         \
  }
FLOAT_HELPERS(f32, u32, 0x4badf00d, f)
FLOAT_HELPERS(f64, u64, 0x400badf00d000000, )
INLINE f32 fma_f32(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
INLINE f64 fma_f64(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }

#ifdef __AMDGCN__
FLOAT_HELPERS(f16, u16, 0x4bad, f16)
INLINE f16 fma_f16(f16 a, f16 b, f16 c) { return __builtin_fmaf16(a, b, c); }
#else
// These wider types hold enough bits that rounding twice does no harm.
FLOAT_HELPERS(f16, u16, 0x4bad, f)
INLINE f16 fma_f16(f16 a, f16 b, f16 c) { return __builtin_fma(a, b, c); }
#endif

// Called with pointers to the stack, LDS and global memory, so that it must use flat addresses.
#define THROUGH_POINTER(T) \
  CALLED T exchange_##T(T *cell, T value) { T old = *cell; *cell = canonical_##T(value); return old; }
TYPES(THROUGH_POINTER)

CALLED u32 recurse(u32 value, u32 depth) {
  volatile u32 kept = value;
  return depth == 0 ? value : recurse(value * 5 + 1, depth - 1) ^ kept;
}
CALLED u32 tripled(u32 value) { return 3 * value; }
CALLED u32 halved(u32 value) { return value / 2; }
INLINE u32 indirect(u32 value, int which) { return (which ? tripled : halved)(value); }

#ifdef __AMDGCN__
#define CONSTANT __attribute__((address_space(4)))
#else
#define CONSTANT
#endif
#define UNIFORM(T, index) (((const CONSTANT Input *)in)->T##s[(index) % 64])
#define VARYING(T, index) (in->T##s[(tid + (index)) % 64])
#define CELL(T, row) ((T *)&out[row][group * GROUP_SIZE + tid])
#define TRACE(T, row, value) (*CELL(T, row) = canonical_##T(value))

#define PARAMETERS const Input *in, Row *out, Shared *lds, u32 group, u32 tid
#define PHASE(name) static void name(PARAMETERS)

#define FILL_SLOTS(T)                                                  \
  for (u32 i = 0; i < 2; i++)                                          \
    lds->halves[i].T##s[2 * tid] = lds->halves[i].T##s[2 * tid + 1] = VARYING(T, i);
CALLED void start(PARAMETERS) {
  TYPES(FILL_SLOTS)
  lds->cells[tid] = *CELL(u64, 2) = VARYING(u64, group);
  if (tid < 16) lds->sums[tid] = VARYING(u64, 7);
}
PHASE(finish) { *CELL(u64, 1) = tid < 16 ? lds->sums[tid] : lds->cells[tid]; }

#ifdef __AMDGCN__
#define RUN(phase)                                                                          \
  phase(in, out, (Shared *)&lds, __builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workitem_id_x()); \
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");                                    \
  __builtin_amdgcn_s_barrier();                                                             \
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
static __attribute__((address_space(3), loader_uninitialized)) Shared lds;
#define KERNEL(name)                                                                        \
  __attribute__((amdgpu_kernel, visibility("protected"))) void name(const Input *in, Row *out) { \
    RUN(start) RUN(name##_0) RUN(name##_1) RUN(finish)                                      \
  }
#else
#include <stdio.h>
#define RUN(phase) for (u32 tid = 0; tid < GROUP_SIZE; tid++) phase(in, out, &lds, group, tid);
// Runs one kernel on the input, and prints its rows.
#define KERNEL(name)                                                                        \
  static void name(const Input *in) {                                                       \
    Row out[ROWS] = {0};                                                                    \
    Shared lds;                                                                             \
    for (u32 group = 0; group < GROUPS; group++) {                                          \
      RUN(start) RUN(name##_0) RUN(name##_1) RUN(finish)                                    \
    }                                                                                       \
    fwrite(out, sizeof out, 1, stdout);                                                     \
  }
#endif
