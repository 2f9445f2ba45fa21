// Requests to the host. Each is a record in a ring in host memory, which omprtl's libomptarget or
// plugin reads. A record is a sequence of 64-bit words, of which the first holds its size and kind.

struct ring {
  uint64_t reserved, padding[7];
  uint64_t consumed, capacity;
  const void *host_stdout, *host_stderr;
  uint64_t more_padding[4];
  uint64_t words[];
};

enum record_kind { PRINT_TO_STDOUT, PRINT_TO_STDERR, PRINT_BEFORE_TRAP, FORTRAN_STATEMENT };
enum { RECORD_WORD_LIMIT = 16384 / 8 };

extern SET_BY_HOST struct ring *volatile __omprtl_printf_ring;

// Null under another host runtime.
INLINE static struct ring *host_ring(void) {
  DEFINE_FOR_HOST(__omprtl_printf_ring, 8);
  return __omprtl_printf_ring;
}

// Without a ring, a record only counts its words.
struct record {
  struct ring *ring;
  uint64_t start, index_mask;
  uint32_t words;
};

static void wait_until_consumed(struct ring *ring, int64_t position) {
  while ((int64_t)__atomic_load_n(&ring->consumed, __ATOMIC_ACQUIRE) < position)
    __builtin_amdgcn_s_sleep(2);
}

// `words` counts the first word too.
static struct record open_record(struct ring *ring, uint64_t words) {
  uint64_t capacity = ring->capacity;
  uint64_t at = __atomic_fetch_add(&ring->reserved, 8 * words, __ATOMIC_RELAXED);
  // A wave's lanes wait together. That is safe, as the ring holds a whole wave's records.
  wait_until_consumed(ring, at + 8 * words - capacity);
  return (struct record){ring, at / 8, capacity / 8 - 1, 1};
}

static void put_word(struct record *record, uint64_t word) {
  if (record->ring)
    __atomic_store_n(&record->ring->words[(record->start + record->words) & record->index_mask], word,
                     __ATOMIC_RELAXED);
  record->words++;
}

// Pads the last word with zeros.
INLINE static void put_bytes(struct record *record, const void *bytes, uint32_t length) {
  if (!record->ring)
    return (void)(record->words += (length + 7) / 8);
  uint64_t word;
  uint32_t whole = length & -8;
#pragma nounroll
  for (uint32_t at = 0; at < whole; at += 8) {
    __builtin_memcpy(&word, (const char *)bytes + at, 8);
    put_word(record, word);
  }
  word = 0;
#pragma nounroll
  for (uint32_t at = length; at > whole; at--)
    word = word << 8 | ((const uint8_t *)bytes)[at - 1];
  if (length > whole)
    put_word(record, word);
}

static void close_record(struct record *record, uint64_t words, enum record_kind kind) {
  __atomic_store_n(&record->ring->words[record->start & record->index_mask], 8 * words | (uint64_t)kind << 32,
                   __ATOMIC_RELEASE);
}
