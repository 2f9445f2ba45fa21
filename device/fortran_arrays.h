// Reaches the elements of Fortran's arrays, and makes new ones.

INLINE static size_t element_count(const struct descriptor *array) {
  size_t count = 1;
  for (int i = 0; i < array->rank; i++)
    count *= MAX(array->dimensions[i].extent, 0);
  return count;
}

// Counts in array element order. A scalar is its own every element.
static char *element(const struct descriptor *array, size_t index) {
  char *at = array->data;
  for (int i = 0; i < array->rank; i++) {
    size_t extent = array->dimensions[i].extent, later = i + 1 < array->rank ? index / extent : 0;
    at += (int64_t)(index - later * extent) * array->dimensions[i].stride_bytes;
    index = later;
  }
  return at;
}

static bool is_contiguous(const struct descriptor *array) {
  int64_t bytes = array->element_bytes;
  for (int i = 0; i < array->rank; bytes *= array->dimensions[i++].extent)
    if (array->dimensions[i].extent != 1 && array->dimensions[i].stride_bytes != bytes)
      return element_count(array) == 0;
  return true;
}

// Completes a descriptor whose rank, element size, lower bounds and extents are set.
static void allocate_array(struct descriptor *array) {
  size_t bytes = array->element_bytes;
  for (int i = 0; i < array->rank; i++) {
    array->dimensions[i].stride_bytes = bytes;
    bytes *= MAX(array->dimensions[i].extent, 0);
  }
  array->data = allocate_or_stop(bytes, 1);
}

// Starts the descriptor of an intrinsic's result. The caller sets the extents and allocates.
static void describe_result(struct descriptor *result, uint8_t type, size_t element_bytes, int rank) {
  result->element_bytes = element_bytes, result->version = DESCRIPTOR_VERSION;
  result->rank = rank, result->type = type, result->attribute = ALLOCATABLE, result->extra = 0;
  for (int i = 0; i < rank; i++)
    result->dimensions[i].lower = 1;
}
