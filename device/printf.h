// Part of omprtl_device.c: the device's half of printf. A call appends one record to a ring in
// host memory, and omprtl's libomptarget formats it. Under other runtimes printf returns -1.
//
// A record is a sequence of 64-bit words: its size in bytes, the format, then each argument that
// the format consumes. A string is its length (all ones for null), then its bytes, padded.

struct omprtl_printf_ring {
  uint64_t reserved, padding[7];
  uint64_t consumed, capacity, more_padding[6];
  uint64_t words[1];
};

enum { RECORD_WORD_LIMIT = 16384 / 8, NO_PRECISION = -1 };

extern struct omprtl_printf_ring *volatile __omprtl_printf_ring __attribute__((visibility("protected")));

// The host watches the ring of any image that has this symbol. Defined from inside the function,
// it is dropped with the function from images that never print.
static struct omprtl_printf_ring *printf_ring(void) {
  __asm__ volatile(".ifndef __omprtl_printf_ring\n"
                   ".pushsection .data\n"
                   ".globl __omprtl_printf_ring\n"
                   ".protected __omprtl_printf_ring\n"
                   ".type __omprtl_printf_ring,@object\n"
                   ".size __omprtl_printf_ring,8\n"
                   ".p2align 3\n"
                   "__omprtl_printf_ring: .quad 0\n"
                   ".popsection\n"
                   ".endif");
  return __omprtl_printf_ring;
}

// A record is encoded twice: without a ring to measure it, then into its place.
struct record {
  struct omprtl_printf_ring *ring;
  uint64_t start, index_mask;
  uint32_t words, text_words_left;
};

static void put_word(struct record *record, uint64_t word) {
  if (record->ring)
    __atomic_store_n(&record->ring->words[(record->start + record->words) & record->index_mask], word,
                     __ATOMIC_RELAXED);
  record->words++;
}

// Returns how many bytes it took, which a precision or the record's limit may cut short.
static uint32_t put_string(struct record *record, const char *text, uint32_t precision) {
  if (!text) {
    put_word(record, ~(uint64_t)0);
    return 0;
  }
  uint32_t length = 0;
  while (length < precision && length < 8 * record->text_words_left && text[length])
    length++;
  put_word(record, length);
  for (uint32_t at = 0; at < length; at += 8, record->text_words_left--) {
    uint64_t word = 0;
    for (uint32_t i = 0; i < 8 && at + i < length; i++)
      word |= (uint64_t)(unsigned char)text[at + i] << 8 * i;
    put_word(record, word);
  }
  return length;
}

// Up to release 19, clang packs the arguments into a struct. Later ones pass a va_list, which is
// the same but for its alignment.
struct argument_list {
  const char *next;
  uint32_t largest_alignment;
};

static uint64_t next_argument(struct argument_list *list, uint32_t size) {
  list->next += -(uintptr_t)list->next & ((size < list->largest_alignment ? size : list->largest_alignment) - 1);
  uint64_t value = 0;
  for (uint32_t i = 0; i < size; i++)
    value |= (uint64_t)(unsigned char)*list->next++ << 8 * i;
  return value;
}

static int is_one_of(char c, const char *set) {
  while (*set && *set != c)
    set++;
  return *set != 0;
}

// Returns the number of arguments.
static int encode(struct record *record, const char *format, struct argument_list arguments) {
  int count = 0, inside = 0, is_wide = 0, in_precision = 0;
  uint32_t precision = NO_PRECISION;
  const char *end = format + put_string(record, format, NO_PRECISION);
  for (const char *at = format; at != end; at++) {
    char c = *at;
    if (!inside) {
      inside = c == '%', is_wide = in_precision = 0, precision = NO_PRECISION;
    } else if (c == '.') {
      in_precision = 1, precision = 0;
    } else if (c >= '0' && c <= '9') {
      precision = in_precision ? 10 * precision + (c - '0') : precision;
    } else if (c == '*') {
      int value = next_argument(&arguments, 4);
      precision = in_precision ? (uint32_t)value : precision;
      put_word(record, value), count++;
    } else if (is_one_of(c, "-+ #'hljztL")) {
      is_wide |= is_one_of(c, "ljzt");
    } else {
      inside = 0;
      if (c == 's')
        put_string(record, (const char *)next_argument(&arguments, 8), precision);
      else if (is_one_of(c, "aAeEfFgGpn") || (is_wide && is_one_of(c, "diouxX")))
        put_word(record, next_argument(&arguments, 8));
      else if (is_one_of(c, "cdiouxX"))
        put_word(record, next_argument(&arguments, 4));
      else
        continue;
      count++;
    }
  }
  return count;
}

// Returns the number of arguments, as CUDA's printf does: only the host learns the text's length.
__attribute__((noinline)) static int print(const char *format, const void *first, uint32_t largest_alignment) {
  struct argument_list arguments = {(const char *)first, largest_alignment};
  struct omprtl_printf_ring *ring = printf_ring();
  if (!ring || !format)
    return -1;
  struct record measured = {0, 0, 0, 1, RECORD_WORD_LIMIT};
  int count = encode(&measured, format, arguments);
  // Only text can be cut; the size, the format's length and each argument need a word.
  if (count + 2 >= RECORD_WORD_LIMIT)
    return -1;
  uint64_t words = measured.words < RECORD_WORD_LIMIT ? measured.words : RECORD_WORD_LIMIT;
  uint64_t size = 8 * words, capacity = ring->capacity;
  uint64_t at = __atomic_fetch_add(&ring->reserved, size, __ATOMIC_RELAXED);
  // A wave leaves this loop together. That is safe, as the ring holds a whole wave's records.
  while (at + size - __atomic_load_n(&ring->consumed, __ATOMIC_ACQUIRE) > capacity)
    __builtin_amdgcn_s_sleep(2);
  struct record record = {ring, at / 8, capacity / 8 - 1, 1, (uint32_t)(words - 2 - count)};
  encode(&record, format, arguments);
  __atomic_store_n(&ring->words[record.start & record.index_mask], size, __ATOMIC_RELEASE);
  return count;
}

#if __clang_major__ >= 20
DEVICE_API int printf(const char *format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  int count = print(format, arguments, 4);
  __builtin_va_end(arguments);
  return count;
}
#else
// What clang turns printf into. LLVM 16's device runtime has only a stub.
int32_t __llvm_omp_vprintf(const char *format, void *arguments, uint32_t size) {
  (void)size;
  return print(format, arguments, 8);
}
#endif

// LLVM 19's device runtime prints failed assertions through these, from a C library for the GPU.
DEVICE_API void *stdout __attribute__((visibility("hidden")));
DEVICE_API int32_t rpc_fprintf(void *stream, const char *format, void *arguments, uint64_t size) {
  (void)stream, (void)size;
  return print(format, arguments, 8);
}
