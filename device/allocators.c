// OpenMP's allocators. A GPU has one kind of memory that can be allocated at run time, so all use
// the heap, and differ only in their alignment and in what they do when it is full.

// A handle made here holds its traits. Any other is predefined, or was made on the host.
typedef uintptr_t allocator_t;
#define MADE_ON_DEVICE ((allocator_t)1 << 63)
enum { NULL_ALLOCATOR = 0, DEFAULT_ALLOCATOR = 1, LOG2_ALIGNMENT_BITS = 63, ABORTS_WHEN_FULL = 64 };

// As in omp.h.
struct allocator_trait {
  int32_t key;
  uintptr_t value;
};
enum { ALIGNMENT_TRAIT = 2, FALLBACK_TRAIT = 5, ABORT_FALLBACK = 13 };

allocator_t omp_init_allocator(uintptr_t, int count, const struct allocator_trait traits[]) {
  allocator_t allocator = MADE_ON_DEVICE;
  for (int i = 0; i < count; i++) {
    uintptr_t value = traits[i].value;
    if (traits[i].key == ALIGNMENT_TRAIT && value != UINTPTR_MAX) {
      if (!value || value & (value - 1))
        return NULL_ALLOCATOR;
      allocator |= __builtin_ctzl(value);
    }
    if (traits[i].key == FALLBACK_TRAIT && value == ABORT_FALLBACK)
      allocator |= ABORTS_WHEN_FULL;
  }
  return allocator;
}

void omp_destroy_allocator(allocator_t) {}

TEAM_VARIABLE allocator_t default_allocator;
static uint32_t chosen_default_allocator;

INLINE static void start_allocators(void) {
  if (PROGRAM_USES(chosen_default_allocator))
    default_allocator = DEFAULT_ALLOCATOR;
}

void omp_set_default_allocator(allocator_t allocator) {
  NOTE_USE(chosen_default_allocator);
  STORE(&default_allocator, allocator, TEAM_SCOPE);
}

allocator_t omp_get_default_allocator(void) {
  return PROGRAM_USES(chosen_default_allocator) ? LOAD(&default_allocator, TEAM_SCOPE) : DEFAULT_ALLOCATOR;
}

INLINE static allocator_t traits_of(allocator_t allocator) {
  allocator = allocator == NULL_ALLOCATOR ? omp_get_default_allocator() : allocator;
  return allocator & MADE_ON_DEVICE ? allocator : 0;
}

INLINE static size_t alignment_for(allocator_t traits, size_t least) {
  return MAX(least, (size_t)1 << (traits & LOG2_ALIGNMENT_BITS));
}

void *omp_aligned_alloc(size_t alignment, size_t size, allocator_t allocator) {
  if (!size || alignment & (alignment - 1))
    return NULL;
  allocator_t traits = traits_of(allocator);
  alignment = alignment_for(traits, alignment);
  return traits & ABORTS_WHEN_FULL ? allocate_or_stop(size, alignment) : heap_allocate(size, alignment);
}

void *omp_aligned_calloc(size_t alignment, size_t count, size_t size, allocator_t allocator) {
  return zeroed(omp_aligned_alloc(alignment, saturating_product(count, size), allocator), count * size);
}

void *omp_alloc(size_t size, allocator_t allocator) { return omp_aligned_alloc(1, size, allocator); }
void *omp_calloc(size_t count, size_t size, allocator_t allocator) { return omp_aligned_calloc(1, count, size, allocator); }
void omp_free(void *pointer, allocator_t) { heap_free(pointer); }

void *omp_realloc(void *old, size_t size, allocator_t allocator, allocator_t) {
  return move_allocation(old, omp_alloc(size, allocator), size);
}

// The `allocate` directive and clause, and `uses_allocators`. Compilers do not test for null.
void *__kmpc_aligned_alloc(int32_t, size_t alignment, size_t size, void *allocator) {
  return allocate_or_stop(size, alignment_for(traits_of((allocator_t)allocator), alignment));
}

void *__kmpc_alloc(int32_t thread, size_t size, void *allocator) { return __kmpc_aligned_alloc(thread, 1, size, allocator); }
void __kmpc_free(int32_t, void *pointer, void *) { heap_free(pointer); }

void *__kmpc_init_allocator(int32_t, void *space, int32_t count, void *traits) {
  return (void *)omp_init_allocator((uintptr_t)space, count, traits);
}

void __kmpc_destroy_allocator(int32_t, void *) {}
