// The heap: one range of device memory, which the host provides.
//
// Thousands of threads allocate at once, so the usual path takes no lock. A small block is rounded
// up to a size class, and comes from a stack of freed blocks of that class or else from the heap's
// untouched end. Large blocks, and any once the heap is used up, come under a lock from a list in
// address order, in which freed neighbours are joined.

extern SET_BY_HOST const volatile struct {
  char *start;
  uint64_t size;
} __omprtl_heap;

// Stands in front of each allocation. Sizes and positions count units, and position 0 is no block.
struct block {
  uint32_t units;
  union {
    uint32_t next;
    // While it is allocated, the bytes at the end that were not asked for.
    uint32_t spare_bytes;
  };
  uint32_t state;
  // For an over-aligned allocation, the units between its own header and its block's.
  uint32_t lead;
};

enum {
  UNIT = sizeof(struct block),
  ALLOCATED = 0xa110ca7e,
  FREED = 0xf4eeb10c,
  // Four for each doubling of the size, up to 1 MiB.
  SIZE_CLASSES = 60,
  // Threads spread over this many stacks of each class, so that a wave's lanes never compete.
  STRIPES = 256,
};

// A stack's low half is its top position. The high half counts changes, so that a thread notices
// when the same block has been taken and put back.
typedef uint64_t block_stack;
static block_stack small_blocks[SIZE_CLASSES][STRIPES], other_blocks;
static uint64_t touched_units;
static uint32_t sorted_blocks, sorted_blocks_lock;

struct heap {
  struct block *start;
  uint32_t units;
};

INLINE static struct heap the_heap(void) {
  DEFINE_FOR_HOST(__omprtl_heap, 16);
  uint64_t units = __omprtl_heap.size / UNIT;
  return (struct heap){(struct block *)__omprtl_heap.start, MIN(units, UINT32_MAX - 1)};
}

INLINE static struct block *block_at(struct heap heap, uint32_t position) { return heap.start + position - 1; }

// A thread that is about to lose a race for a block may still read its link.
INLINE static uint32_t next_of(struct heap heap, uint32_t position) {
  return LOAD(&block_at(heap, position)->next, DEVICE_SCOPE);
}

INLINE static void set_next(struct heap heap, uint32_t position, uint32_t next) {
  STORE(&block_at(heap, position)->next, next, DEVICE_SCOPE);
}

INLINE static block_stack with_top(block_stack stack, uint32_t top) { return ((stack >> 32) + 1) << 32 | top; }

INLINE static void push(struct heap heap, block_stack *stack, uint32_t position) {
  block_stack seen = LOAD(stack, DEVICE_SCOPE);
  do {
    set_next(heap, position, (uint32_t)seen);
    FENCE(RELEASE, "agent");
  } while (!COMPARE_EXCHANGE(stack, &seen, with_top(seen, position)));
}

// Takes the top block, or the whole chain.
INLINE static uint32_t pop(struct heap heap, block_stack *stack, bool all) {
  block_stack seen = LOAD(stack, DEVICE_SCOPE);
  while ((uint32_t)seen) {
    FENCE(ACQUIRE, "agent");
    if (COMPARE_EXCHANGE(stack, &seen, with_top(seen, all ? 0 : next_of(heap, seen))))
      break;
  }
  return seen;
}

INLINE static uint32_t class_shift(uint32_t units) { return 29 - __builtin_clz((units - 1) | 4); }

// Rounding up must not keep a large block from fitting in a small heap.
INLINE static bool is_small(struct heap heap, uint32_t units) {
  return units <= MIN(MAX(heap.units / 256, (64 << 10) / UNIT), (1 << 20) / UNIT);
}

INLINE static block_stack *stack_for(struct heap heap, uint32_t units) {
  if (!is_small(heap, units))
    return &other_blocks;
  uint32_t shift = class_shift(units), stripe = (team_id() * WAVE_SIZE + hardware_thread()) % STRIPES;
  return &small_blocks[4 * shift + ((units - 1) >> shift)][stripe];
}

INLINE static uint32_t take_untouched(struct heap heap, uint32_t units) {
  uint64_t before = FETCH_ADD(&touched_units, units, DEVICE_SCOPE);
  if (before + units <= heap.units)
    return before + 1;
  if (before < heap.units) {
    block_at(heap, before + 1)->units = heap.units - before;
    push(heap, &other_blocks, before + 1);
  }
  return 0;
}

// Sorts a chain by position. Each pass merges neighbouring runs that are already in order.
static uint32_t sort_chain(struct heap heap, uint32_t chain) {
  for (uint32_t merges = 2; merges > 1;) {
    uint32_t rest = chain, tail = 0;
    for (merges = 0; rest; merges++) {
      uint32_t runs[2];
#pragma unroll
      for (int i = 0; i < 2; i++) {
        uint32_t last = runs[i] = rest;
        while (last && (rest = next_of(heap, last)) > last)
          last = rest;
        if (last)
          set_next(heap, last, 0);
      }
      while (runs[0] || runs[1]) {
        bool second = !runs[0] || (runs[1] && runs[1] < runs[0]);
        uint32_t least = second ? runs[1] : runs[0], next = next_of(heap, least);
        runs[0] = second ? runs[0] : next, runs[1] = second ? next : runs[1];
        if (tail)
          set_next(heap, tail, least);
        else
          chain = least;
        tail = least;
      }
    }
  }
  return chain;
}

// Moves the blocks of the stacks into the sorted list, and joins neighbours.
static void gather(struct heap heap, block_stack *stacks, uint32_t count) {
  uint32_t before = sorted_blocks;
  for (uint32_t i = 0; i < count; i++)
    for (uint32_t at = pop(heap, &stacks[i], true), next; at; at = next) {
      next = next_of(heap, at);
      set_next(heap, at, sorted_blocks);
      sorted_blocks = at;
    }
  if (sorted_blocks == before)
    return;
  sorted_blocks = sort_chain(heap, sorted_blocks);
  for (uint32_t at = sorted_blocks, next; (next = next_of(heap, at));) {
    if (at + block_at(heap, at)->units != next) {
      at = next;
      continue;
    }
    block_at(heap, at)->units += block_at(heap, next)->units;
    set_next(heap, at, next_of(heap, next));
  }
}

// Cuts from the end of the first block that is large enough.
static uint32_t take_sorted(struct heap heap, uint32_t units) {
  for (uint32_t at = sorted_blocks, previous = 0; at; previous = at, at = next_of(heap, at)) {
    struct block *block = block_at(heap, at);
    if (block->units > units)
      return at + (block->units -= units);
    if (block->units == units) {
      if (previous)
        set_next(heap, previous, next_of(heap, at));
      else
        sorted_blocks = next_of(heap, at);
      return at;
    }
  }
  return 0;
}

INLINE static uint32_t take_under_lock(struct heap heap, uint32_t units) {
  uint32_t position = 0;
  ONE_LANE_AT_A_TIME {
    acquire_spin_lock(&sorted_blocks_lock);
    // Each attempt costs more than the one before.
    enum { FROM_FREED_LARGE, FROM_UNTOUCHED, FROM_FREED_SMALL, ATTEMPTS };
#pragma nounroll
    for (int attempt = 0; attempt < ATTEMPTS && !position; attempt++) {
      if (attempt == FROM_UNTOUCHED && (position = take_untouched(heap, units)))
        break;
      bool small = attempt == FROM_FREED_SMALL;
      gather(heap, small ? small_blocks[0] : &other_blocks, small ? SIZE_CLASSES * STRIPES : 1);
      position = take_sorted(heap, units);
    }
    release_spin_lock(&sorted_blocks_lock);
  }
  return position;
}

// Null if there is no room. `alignment` is a power of two.
__attribute__((noinline)) static void *heap_allocate(size_t size, size_t alignment) {
  struct heap heap = the_heap();
  uint64_t heap_bytes = (uint64_t)heap.units * UNIT;
  alignment = MAX(alignment, UNIT);
  if (size > heap_bytes || alignment > heap_bytes - size)
    return NULL;
  uint32_t units = (MAX(size, 1) + alignment + UNIT - 1) / UNIT, position = 0;
  if (is_small(heap, units)) {
    units = ROUND_UP(units, 1u << class_shift(units));
    position = pop(heap, stack_for(heap, units), false);
    position = position ? position : take_untouched(heap, units);
  }
  if (!position && !(position = take_under_lock(heap, units)))
    return NULL;
  struct block *block = block_at(heap, position);
  uint32_t lead = (-(uintptr_t)(block + 1) & (alignment - 1)) / UNIT;
  block->units = units;
  block[lead].state = ALLOCATED, block[lead].lead = lead;
  STORE(&block[lead].spare_bytes, (size_t)(units - lead - 1) * UNIT - size, DEVICE_SCOPE);
  return block + lead + 1;
}

INLINE static bool is_in_heap(const void *pointer) {
  struct heap heap = the_heap();
  return (uintptr_t)pointer - (uintptr_t)(heap.start + 1) < (uint64_t)heap.units * UNIT;
}

INLINE static size_t requested_size(const void *pointer) {
  const struct block *header = (const struct block *)pointer - 1;
  return (size_t)((header - header->lead)->units - header->lead - 1) * UNIT - header->spare_bytes;
}

__attribute__((noinline)) static void heap_free(void *pointer) {
  if (!pointer)
    return;
  struct block *header = (struct block *)pointer - 1;
  if (!is_in_heap(pointer) || (uintptr_t)pointer % UNIT || header->state != ALLOCATED)
    STOP("device code freed memory twice, or memory that device code did not allocate");
  header->state = FREED;
  struct heap heap = the_heap();
  struct block *block = header - header->lead;
  push(heap, stack_for(heap, block->units), block - heap.start + 1);
}

// For memory that the program cannot do without.
__attribute__((noinline)) static void *allocate_or_stop(size_t size, size_t alignment) {
  void *pointer = heap_allocate(size, alignment);
  if (!pointer)
    STOP("the device heap is full; LIBOMPTARGET_HEAP_SIZE sets its size in bytes");
  return pointer;
}
