// Fortran's assignment of arrays and allocatables, and questions about descriptors.

static bool have_same_shape(const struct descriptor *left, const struct descriptor *right) {
  for (int i = 0; i < left->rank; i++)
    if (MAX(left->dimensions[i].extent, 0) != MAX(right->dimensions[i].extent, 0))
      return false;
  return true;
}

struct address_range {
  uintptr_t start, end;
};

static struct address_range range_of(const struct descriptor *array) {
  struct address_range range = {(uintptr_t)array->data, (uintptr_t)array->data + array->element_bytes};
  for (int i = 0; i < array->rank; i++) {
    int64_t reach = (array->dimensions[i].extent - 1) * array->dimensions[i].stride_bytes;
    range.start += MIN(reach, 0), range.end += MAX(reach, 0);
  }
  return range;
}

static bool may_overlap(const struct descriptor *left, const struct descriptor *right) {
  struct address_range a = range_of(left), b = range_of(right);
  return a.start < b.end && b.start < a.end;
}

// Text is cut short or padded with blanks.
static void copy_elements(const struct descriptor *to, const struct descriptor *from) {
  size_t bytes = MIN(to->element_bytes, from->element_bytes), count = element_count(to);
  for (size_t i = 0; i < count; i++) {
    char *target = element(to, i), *source = element(from, i);
    if (bytes == 8 && to->type != CHARACTER)
      __builtin_memcpy(__builtin_assume_aligned(target, 4), __builtin_assume_aligned(source, 4), 8);
    else
      __builtin_memcpy(target, source, bytes);
    __builtin_memset(target + bytes, ' ', to->element_bytes - bytes);
  }
}

// Gives `array` the bounds of `model`, and new memory.
static void allocate_like(struct descriptor *array, const struct descriptor *model) {
  for (int i = 0; i < model->rank; i++)
    array->dimensions[i] = model->dimensions[i];
  allocate_array(array);
}

static void make_contiguous_copy(struct descriptor *copy, const struct descriptor *array) {
  describe_result(copy, array->type, array->element_bytes, array->rank);
  allocate_like(copy, array);
  copy_elements(copy, array);
}

static void assign(struct descriptor *to, const struct descriptor *from, bool takes_length, const char *file, int32_t line) {
  // The description of a type is on the host, so its allocatable components cannot be found.
  if (to->type == DERIVED)
    _FortranAReportFatalUserError("this assignment of a derived type is not supported; assign its components", file, line);
  bool fits = to->data && (!from->rank || have_same_shape(to, from));
  if (to->attribute == ALLOCATABLE && (!fits || (takes_length && to->element_bytes != from->element_bytes))) {
    char *old = to->data;
    if (old && !is_in_heap(old))
      _FortranAReportFatalUserError("an assignment would change the shape or length of a mapped allocatable", file, line);
    if (!old && from->rank != to->rank)
      _FortranAReportFatalUserError("a scalar is assigned to an array that is not allocated", file, line);
    to->element_bytes = takes_length ? from->element_bytes : to->element_bytes;
    allocate_like(to, from);
    copy_elements(to, from);
    heap_free(old);
  } else if (!fits && element_count(to) + element_count(from) != 0) {
    _FortranAReportFatalUserError("the two sides of an assignment differ in shape", file, line);
  } else if (may_overlap(to, from)) {
    struct descriptor copy;
    make_contiguous_copy(&copy, from);
    copy_elements(to, &copy);
    heap_free(copy.data);
  } else {
    copy_elements(to, from);
  }
}

void _FortranAAssign(struct descriptor *to, const struct descriptor *from, const char *file, int32_t line) {
  assign(to, from, true, file, line);
}

void _FortranAAssignTemporary(struct descriptor *to, const struct descriptor *from, const char *file, int32_t line) {
  assign(to, from, true, file, line);
}

void _FortranAAssignExplicitLengthCharacter(struct descriptor *to, const struct descriptor *from, const char *file, int32_t line) {
  assign(to, from, false, file, line);
}

// An array section that is passed where a contiguous array is expected.
void _FortranACopyInAssign(struct descriptor *copy, const struct descriptor *array, const char *, int32_t) {
  make_contiguous_copy(copy, array);
}

void _FortranACopyOutAssign(const struct descriptor *array, struct descriptor *copy, const char *, int32_t) {
  if (array)
    copy_elements(array, copy);
  heap_free(copy->data);
  copy->data = NULL;
}

bool _FortranAIsContiguous(const struct descriptor *array) { return is_contiguous(array); }
int64_t _FortranASize(const struct descriptor *array, const char *, int32_t) { return element_count(array); }

int64_t _FortranASizeDim(const struct descriptor *array, int32_t dimension, const char *, int32_t) {
  return array->dimensions[dimension - 1].extent;
}

int64_t _FortranALboundDim(const struct descriptor *array, int32_t dimension, const char *, int32_t) {
  return array->dimensions[dimension - 1].extent > 0 ? array->dimensions[dimension - 1].lower : 1;
}

bool _FortranAPointerIsAssociatedWith(const struct descriptor *pointer, const struct descriptor *target) {
  if (!target)
    return pointer->data;
  if (!target->data || pointer->data != target->data || pointer->rank != target->rank ||
      !have_same_shape(pointer, target) || !element_count(target))
    return false;
  for (int i = 0; i < pointer->rank; i++)
    if (pointer->dimensions[i].extent > 1 && pointer->dimensions[i].stride_bytes != target->dimensions[i].stride_bytes)
      return false;
  return true;
}
