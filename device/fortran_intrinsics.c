// Fortran's intrinsics on whole arrays, of 4- and 8-byte integers and reals. Optimised code has
// most of them inline; unoptimised code calls these.

// A logical of any kind keeps its value in its first byte. An absent mask is true.
INLINE static bool is_true(const struct descriptor *mask, size_t index) { return !mask || *element(mask, index); }

#define ELEMENT(T, array, index) (*(T *)element(array, index))

// The indices of the elements that give one value of a result.
struct line {
  size_t first, step, count;
};

INLINE static struct line whole(const struct descriptor *array) { return (struct line){0, 1, element_count(array)}; }

static struct line line_along(const struct descriptor *array, int dimension, size_t result_index) {
  size_t step = 1, count = MAX(array->dimensions[dimension - 1].extent, 0);
  for (int i = 0; i < dimension - 1; i++)
    step *= array->dimensions[i].extent;
  return (struct line){result_index % step + result_index / step * step * count, step, count};
}

static void allocate_without_dimension(struct descriptor *result, uint8_t type, size_t element_bytes,
                                       const struct descriptor *array, int dimension) {
  describe_result(result, type, element_bytes, array->rank - 1);
  for (int i = 0; i < result->rank; i++)
    result->dimensions[i].extent = array->dimensions[i + (i >= dimension - 1)].extent;
  allocate_array(result);
}

#define FOR_EACH_INDEX(index, line, mask)                                                             \
  for (size_t position = 0, index = line.first; position < line.count; position++, index += line.step) \
    if (is_true(mask, index))

enum reduction { SUM, PRODUCT, MAXIMUM, MINIMUM };

#define ARRAY_FUNCTIONS(Kind, T, lowest, highest)                                                               \
  /* The position of the extreme value, from 1; or 0. A NaN counts only if there is nothing else. */            \
  static size_t locate##Kind(enum reduction which, const struct descriptor *array, struct line line,            \
                             const struct descriptor *mask, bool backwards) {                                   \
    size_t found = 0;                                                                                           \
    T best = 0;                                                                                                 \
    FOR_EACH_INDEX(index, line, mask) {                                                                         \
      T x = ELEMENT(T, array, index);                                                                           \
      if (!found || (best != best && x == x) || (x == best ? backwards : which == MAXIMUM ? x > best : x < best)) \
        best = x, found = position + 1;                                                                         \
    }                                                                                                           \
    return found;                                                                                               \
  }                                                                                                             \
                                                                                                                \
  static T reduce##Kind(enum reduction which, const struct descriptor *array, struct line line,                 \
                        const struct descriptor *mask) {                                                        \
    if (which == MAXIMUM || which == MINIMUM) {                                                                 \
      size_t found = locate##Kind(which, array, line, mask, false);                                             \
      return found ? ELEMENT(T, array, line.first + (found - 1) * line.step) : which == MAXIMUM ? lowest : highest; \
    }                                                                                                           \
    T total = which == PRODUCT;                                                                                 \
    FOR_EACH_INDEX(index, line, mask)                                                                           \
      total = which == PRODUCT ? total * ELEMENT(T, array, index) : total + ELEMENT(T, array, index);           \
    return total;                                                                                               \
  }                                                                                                             \
                                                                                                                \
  TOTAL(Sum, SUM, Kind, T)                                                                                      \
  TOTAL(Product, PRODUCT, Kind, T)                                                                              \
  TOTAL(Maxval, MAXIMUM, Kind, T)                                                                               \
  TOTAL(Minval, MINIMUM, Kind, T)                                                                               \
  LOCATION(Maxloc, MAXIMUM, Kind)                                                                               \
  LOCATION(Minloc, MINIMUM, Kind)                                                                               \
                                                                                                                \
  T _FortranADotProduct##Kind(const struct descriptor *x, const struct descriptor *y, const char *file, int32_t line) { \
    if (x->type != y->type)                                                                                     \
      refuse_type(file, line);                                                                                  \
    T total = 0;                                                                                                \
    for (size_t i = 0, count = element_count(x); i < count; i++)                                                \
      total += ELEMENT(T, x, i) * ELEMENT(T, y, i);                                                             \
    return total;                                                                                               \
  }                                                                                                             \
                                                                                                                \
  void _FortranAMatmul##Kind##Kind(struct descriptor *result, const struct descriptor *x,                       \
                                   const struct descriptor *y, const char *, int32_t) {                         \
    size_t rows = x->rank == 2 ? x->dimensions[0].extent : 1, inner = y->dimensions[0].extent;                  \
    size_t columns = y->rank == 2 ? y->dimensions[1].extent : 1;                                                \
    describe_result(result, x->type, sizeof(T), x->rank + y->rank - 2);                                         \
    result->dimensions[result->rank - 1].extent = columns;                                                      \
    if (x->rank == 2)                                                                                           \
      result->dimensions[0].extent = rows;                                                                      \
    allocate_array(result);                                                                                     \
    for (size_t at = 0; at < rows * columns; at++) {                                                            \
      T total = 0;                                                                                              \
      for (size_t k = 0; k < inner; k++)                                                                        \
        total += ELEMENT(T, x, at % rows + k * rows) * ELEMENT(T, y, k + at / rows * inner);                    \
      ((T *)result->data)[at] = total;                                                                          \
    }                                                                                                           \
  }

#define TOTAL(Name, which, Kind, T)                                                                             \
  T _FortranA##Name##Kind(const struct descriptor *array, const char *, int32_t, int32_t,                       \
                          const struct descriptor *mask) {                                                      \
    return reduce##Kind(which, array, whole(array), mask);                                                      \
  }

#define LOCATION(Name, which, Kind)                                                                             \
  void _FortranA##Name##Kind(struct descriptor *result, const struct descriptor *array, int32_t kind,           \
                             const char *, int32_t, const struct descriptor *mask, bool backwards) {            \
    give_subscripts(result, kind, array, locate##Kind(which, array, whole(array), mask, backwards));            \
  }

_Noreturn static void refuse_type(const char *file, int32_t line) {
  _FortranAReportFatalUserError("this intrinsic takes only 4- and 8-byte integers or reals, of one type; or compile with -O2",
                                file, line);
}

INLINE static uint8_t integer_type(int32_t kind) { return INTEGER_1 + __builtin_ctz(kind); }

static void set_integer(const struct descriptor *array, size_t index, uint64_t value) {
  for (size_t i = 0; i < array->element_bytes; i++, value >>= 8)
    element(array, index)[i] = value;
}

static void give_subscripts(struct descriptor *result, int32_t kind, const struct descriptor *array, size_t position) {
  describe_result(result, integer_type(kind), kind, 1);
  result->dimensions[0].extent = array->rank;
  allocate_array(result);
  for (size_t i = 0, rest = position - 1; i < array->rank; i++) {
    size_t extent = MAX(array->dimensions[i].extent, 1);
    set_integer(result, i, position ? rest % extent + 1 : 0);
    rest /= extent;
  }
}

#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wtautological-compare"
ARRAY_FUNCTIONS(Integer4, int32_t, INT32_MIN, INT32_MAX)
ARRAY_FUNCTIONS(Integer8, int64_t, INT64_MIN, INT64_MAX)
ARRAY_FUNCTIONS(Real4, float, -__FLT_MAX__, __FLT_MAX__)
ARRAY_FUNCTIONS(Real8, double, -__DBL_MAX__, __DBL_MAX__)
#pragma clang diagnostic pop

#define BY_TYPE(array, DO, file, line)                  \
  switch ((array)->type) {                              \
  case INTEGER_4: DO(Integer4, int32_t); break;         \
  case INTEGER_8: DO(Integer8, int64_t); break;         \
  case REAL_4: DO(Real4, float); break;                 \
  case REAL_8: DO(Real8, double); break;                \
  default: refuse_type(file, line);                     \
  }

#define REDUCE_LINE(Kind, T) ELEMENT(T, result, i) = reduce##Kind(which, array, line_along(array, dimension, i), mask)
#define ALONG_DIMENSION(Name, reduction_kind)                                                                   \
  void _FortranA##Name##Dim(struct descriptor *result, const struct descriptor *array, int32_t dimension,       \
                            const char *file, int32_t line, const struct descriptor *mask) {                    \
    enum reduction which = reduction_kind;                                                                      \
    allocate_without_dimension(result, array->type, array->element_bytes, array, dimension);                    \
    for (size_t i = 0; i < element_count(result); i++)                                                          \
      BY_TYPE(array, REDUCE_LINE, file, line)                                                                   \
  }
ALONG_DIMENSION(Sum, SUM)
ALONG_DIMENSION(Product, PRODUCT)
ALONG_DIMENSION(Maxval, MAXIMUM)
ALONG_DIMENSION(Minval, MINIMUM)

#define LOCATE_IN_LINE(Kind, T) set_integer(result, i, locate##Kind(which, array, line_along(array, dimension, i), mask, backwards))
#define LOCATION_ALONG_DIMENSION(Name, reduction_kind)                                                          \
  void _FortranA##Name##Dim(struct descriptor *result, const struct descriptor *array, int32_t kind,            \
                            int32_t dimension, const char *file, int32_t line, const struct descriptor *mask,   \
                            bool backwards) {                                                                   \
    enum reduction which = reduction_kind;                                                                      \
    allocate_without_dimension(result, integer_type(kind), kind, array, dimension);                             \
    for (size_t i = 0; i < element_count(result); i++)                                                          \
      BY_TYPE(array, LOCATE_IN_LINE, file, line)                                                                \
  }
LOCATION_ALONG_DIMENSION(Maxloc, MAXIMUM)
LOCATION_ALONG_DIMENSION(Minloc, MINIMUM)

static size_t find(const struct descriptor *array, const struct descriptor *value, struct line line,
                   const struct descriptor *mask, bool backwards, const char *file, int32_t source_line) {
  if (array->type != value->type)
    refuse_type(file, source_line);
  size_t found = 0;
#define COMPARE(Kind, T) found = (!found || backwards) && ELEMENT(T, array, index) == ELEMENT(T, value, 0) ? position + 1 : found
  FOR_EACH_INDEX(index, line, mask)
    BY_TYPE(array, COMPARE, file, source_line)
  return found;
}

void _FortranAFindloc(struct descriptor *result, const struct descriptor *array, const struct descriptor *value,
                      int32_t kind, const char *file, int32_t line, const struct descriptor *mask, bool backwards) {
  give_subscripts(result, kind, array, find(array, value, whole(array), mask, backwards, file, line));
}

void _FortranAFindlocDim(struct descriptor *result, const struct descriptor *array, const struct descriptor *value,
                         int32_t kind, int32_t dimension, const char *file, int32_t line, const struct descriptor *mask,
                         bool backwards) {
  allocate_without_dimension(result, integer_type(kind), kind, array, dimension);
  for (size_t i = 0; i < element_count(result); i++)
    set_integer(result, i, find(array, value, line_along(array, dimension, i), mask, backwards, file, line));
}

int64_t _FortranACount(const struct descriptor *mask, const char *, int32_t, int32_t) {
  int64_t count = 0;
  for (size_t i = 0; i < element_count(mask); i++)
    count += is_true(mask, i);
  return count;
}

bool _FortranAAny(const struct descriptor *mask, const char *file, int32_t line, int32_t dimension) {
  return _FortranACount(mask, file, line, dimension) != 0;
}

bool _FortranAAll(const struct descriptor *mask, const char *file, int32_t line, int32_t dimension) {
  return (size_t)_FortranACount(mask, file, line, dimension) == element_count(mask);
}

#define NORM(kind, T)                                                                           \
  T _FortranANorm2_##kind(const struct descriptor *array, const char *, int32_t, int32_t) {     \
    struct norm norm = {};                                                                      \
    for (size_t i = 0, count = element_count(array); i < count; i++)                            \
      norm = add_to_norm(norm, ELEMENT(T, array, i));                                           \
    return norm_value(norm);                                                                    \
  }
NORM(4, float)
NORM(8, double)

void _FortranATranspose(struct descriptor *result, const struct descriptor *matrix, const char *, int32_t) {
  struct descriptor view = {matrix->data, matrix->element_bytes, .rank = 2, .type = matrix->type,
                            .dimensions = {matrix->dimensions[1], matrix->dimensions[0]}};
  view.dimensions[0].lower = view.dimensions[1].lower = 1;
  make_contiguous_copy(result, &view);
}

// Each copy along the new dimension is the same memory, so a stride of 0 describes the result.
void _FortranASpread(struct descriptor *result, const struct descriptor *array, int32_t dimension, int64_t copies,
                     const char *, int32_t) {
  struct descriptor view;
  describe_result(&view, array->type, array->element_bytes, array->rank + 1);
  view.data = array->data;
  for (int i = 0, from = 0; i < view.rank; i++) {
    bool is_new = i == dimension - 1;
    view.dimensions[i].extent = is_new ? MAX(copies, 0) : array->dimensions[from].extent;
    view.dimensions[i].stride_bytes = is_new ? 0 : array->dimensions[from++].stride_bytes;
  }
  make_contiguous_copy(result, &view);
}

void _FortranAReshape(struct descriptor *result, const struct descriptor *array, const struct descriptor *shape,
                      const struct descriptor *padding, const struct descriptor *order, const char *file, int32_t line) {
  if (padding || order)
    _FortranAReportFatalUserError("`reshape` with `pad` or `order` needs -O2 here", file, line);
  describe_result(result, array->type, array->element_bytes, element_count(shape));
  for (int i = 0; i < result->rank; i++) {
    result->dimensions[i].extent = 0;
    __builtin_memcpy(&result->dimensions[i].extent, element(shape, i), MIN(shape->element_bytes, 8));
  }
  allocate_array(result);
  copy_elements(result, array);
}

void _FortranACshiftVector(struct descriptor *result, const struct descriptor *array, int64_t shift, const char *, int32_t) {
  int64_t count = element_count(array);
  describe_result(result, array->type, array->element_bytes, 1);
  result->dimensions[0].extent = count;
  allocate_array(result);
  for (int64_t i = 0; i < count; i++)
    __builtin_memcpy(element(result, i), element(array, (i + shift % count + count) % count), array->element_bytes);
}
