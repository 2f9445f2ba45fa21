// Flang's array descriptors, as in its ISO_Fortran_binding.h. The host's part uses them too.

enum { MAX_RANK = 15, DESCRIPTOR_VERSION = 20240719, ALLOCATABLE = 2 };

enum fortran_type {
  INTEGER_1 = 7,
  INTEGER_2,
  INTEGER_4,
  INTEGER_8,
  INTEGER_16,
  REAL_4 = 27,
  REAL_8,
  COMPLEX_4 = 34,
  COMPLEX_8,
  LOGICAL_1 = 39,
  CHARACTER,
  DERIVED = 42,
};

// Only the first `rank` dimensions exist.
struct descriptor {
  char *data;
  size_t element_bytes;
  int32_t version;
  uint8_t rank, type, attribute, extra;
  struct {
    int64_t lower, extent, stride_bytes;
  } dimensions[MAX_RANK];
};
