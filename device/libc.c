// The parts of the C and C++ libraries that compilers call, or that device code commonly does.

REPLACEABLE void *memcpy(void *to, const void *from, size_t size) { return __builtin_memcpy(to, from, size); }
REPLACEABLE void *memmove(void *to, const void *from, size_t size) { return __builtin_memmove(to, from, size); }
REPLACEABLE void *memset(void *to, int byte, size_t size) { return __builtin_memset(to, byte, size); }

INLINE static int compare_bytes(const uint8_t *left, const uint8_t *right, size_t size, bool ends_at_zero) {
  for (size_t i = 0; i < size; i++)
    if (left[i] != right[i] || (ends_at_zero && !left[i]))
      return left[i] - right[i];
  return 0;
}

REPLACEABLE int memcmp(const void *left, const void *right, size_t size) { return compare_bytes(left, right, size, false); }

REPLACEABLE int strncmp(const char *left, const char *right, size_t size) {
  return compare_bytes((const void *)left, (const void *)right, size, true);
}

REPLACEABLE int strcmp(const char *left, const char *right) {
  return compare_bytes((const void *)left, (const void *)right, SIZE_MAX, true);
}

REPLACEABLE size_t strlen(const char *text) {
  size_t length = 0;
  while (text[length])
    length++;
  return length;
}

INLINE static size_t saturating_product(size_t count, size_t size) {
  size_t product;
  return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

INLINE static void *zeroed(void *pointer, size_t size) { return pointer ? __builtin_memset(pointer, 0, size) : NULL; }

// Finishes a reallocation, which leaves `old` alone if it fails.
static void *move_allocation(void *old, void *new, size_t size) {
  if (old && new)
    __builtin_memcpy(new, old, MIN(size, requested_size(old)));
  if (new || !size)
    heap_free(old);
  return new;
}

REPLACEABLE void *malloc(size_t size) { return heap_allocate(size, 1); }
REPLACEABLE void free(void *pointer) { heap_free(pointer); }
REPLACEABLE void *realloc(void *old, size_t size) { return move_allocation(old, heap_allocate(size, 1), size); }

REPLACEABLE void *calloc(size_t count, size_t size) {
  return zeroed(heap_allocate(saturating_product(count, size), 1), count * size);
}

REPLACEABLE void *aligned_alloc(size_t alignment, size_t size) {
  return alignment & (alignment - 1) ? NULL : heap_allocate(size, alignment);
}

// operator new and new[], plain and aligned. Device code has no exceptions.
REPLACEABLE void *_Znwm(size_t size) { return allocate_or_stop(size, 1); }
REPLACEABLE void *_Znam(size_t size) { return allocate_or_stop(size, 1); }
REPLACEABLE void *_ZnwmSt11align_val_t(size_t size, size_t alignment) { return allocate_or_stop(size, alignment); }
REPLACEABLE void *_ZnamSt11align_val_t(size_t size, size_t alignment) { return allocate_or_stop(size, alignment); }

// operator delete and delete[], with and without a size and an alignment.
#define OPERATOR_DELETE(name)                                                                  \
  REPLACEABLE void name(void *pointer) { heap_free(pointer); }                                 \
  REPLACEABLE void name##m(void *pointer, size_t) { heap_free(pointer); }                      \
  REPLACEABLE void name##St11align_val_t(void *pointer, size_t) { heap_free(pointer); }        \
  REPLACEABLE void name##mSt11align_val_t(void *pointer, size_t, size_t) { heap_free(pointer); }
OPERATOR_DELETE(_ZdlPv)
OPERATOR_DELETE(_ZdaPv)

REPLACEABLE void __cxa_pure_virtual(void) { STOP("device code called a pure virtual function"); }

#if __clang_major__ >= 21
// The maths library of ROCm 5 asks whether denormals are flushed, and these releases no longer say.
REPLACEABLE CONSTANT_MEMORY const bool __oclc_daz_opt = false;
#endif
