// printf and its relatives, and the messages with which a kernel stops. The host does the
// formatting: a record holds the format, then each argument that the format consumes. A string is
// its length (all ones for null), then its bytes.

enum { NO_PRECISION = -1 };

struct print_record {
  struct record record;
  uint32_t text_words_left;
};

// How many bytes come before `byte`, up to `limit`. Each exit of a loop that lanes may leave at
// different times costs a dozen instructions a pass, so this has only one.
INLINE static uint32_t count_until(const char *text, char byte, uint32_t limit) {
  uint32_t count = 0;
  for (uint32_t left = limit; left;) {
    bool is_other = text[count] != byte;
    count += is_other, left = opaque(is_other ? left - 1 : 0);
  }
  return count;
}

// Returns how many bytes it took, which a precision or the record's limit may cut short.
INLINE static uint32_t put_string(struct print_record *print, const char *text, uint32_t precision) {
  if (!text) {
    put_word(&print->record, ~(uint64_t)0);
    return 0;
  }
  uint32_t length = count_until(text, 0, MIN(precision, 8 * print->text_words_left));
  put_word(&print->record, length);
  put_bytes(&print->record, text, length);
  print->text_words_left -= (length + 7) / 8;
  return length;
}

// Up to release 19, clang packs printf's arguments into a struct. A va_list is the same but for
// its alignment.
struct argument_list {
  const char *next;
  uint32_t largest_alignment;
};
#define PACKED_ARGUMENTS(first) ((struct argument_list){(const char *)(first), 8})
#define VARIADIC_ARGUMENTS(list) ((struct argument_list){(const char *)(list), 4})

static uint64_t next_argument(struct argument_list *list, uint32_t size) {
  list->next += -(uintptr_t)list->next & (MIN(size, list->largest_alignment) - 1);
  uint32_t halves[2] = {0, 0};
  __builtin_memcpy(&halves[0], __builtin_assume_aligned(list->next, 4), 4);
  if (size == 8)
    __builtin_memcpy(&halves[1], __builtin_assume_aligned(list->next + 4, 4), 4);
  list->next += size;
  return halves[0] | (uint64_t)halves[1] << 32;
}

// The set is a constant, so this folds to the test of a bit.
INLINE static bool is_one_of(uint8_t c, const char *set) {
  uint64_t bits[2] = {0, 0};
  for (; *set; set++)
    bits[*set / 64] |= (uint64_t)1 << *set % 64;
  return c < 128 && (c < 64 ? bits[0] : bits[1]) >> c % 64 & 1;
}

// Returns the number of arguments.
INLINE static int encode(struct print_record *print, const char *format, struct argument_list arguments) {
  int count = 0;
  const char *end = format + put_string(print, format, NO_PRECISION);
  for (const char *at = format; (at += count_until(at, '%', end - at)) != end;) {
    at++;
    bool is_wide = false, in_precision = false;
    uint32_t precision = NO_PRECISION;
    char c = 0;
    while (at != end && is_one_of(c = *at++, "-+ #'0123456789.*hljztL")) {
      is_wide |= is_one_of(c, "ljzt");
      if (c == '.') {
        in_precision = true, precision = 0;
      } else if (c >= '0' && c <= '9') {
        precision = in_precision ? 10 * precision + (c - '0') : precision;
      } else if (c == '*') {
        int value = next_argument(&arguments, 4);
        precision = in_precision ? (uint32_t)value : precision;
        put_word(&print->record, value), count++;
      }
    }
    if (!is_one_of(c, "aAbBcdeEfFgGinopsuxX"))
      continue;
    bool is_int = c == 'c' || (!is_wide && is_one_of(c, "bBdiouxX"));
    uint64_t value = next_argument(&arguments, is_int ? 4 : 8);
    if (c == 's')
      put_string(print, (const char *)value, precision);
    else
      put_word(&print->record, value);
    count++;
  }
  return count;
}

// Returns the number of arguments, as CUDA's printf does: only the host learns the text's length.
__attribute__((noinline)) static int print(enum record_kind kind, const char *format, struct argument_list arguments) {
  struct ring *ring = host_ring();
  if (!ring || !format)
    return -1;
  // The first pass has no ring, and only counts. One copy of the code keeps the record in registers.
  struct print_record written = {{.words = 1}, RECORD_WORD_LIMIT};
  uint32_t words;
  int count;
#pragma nounroll
  for (bool is_measured = false;; is_measured = true) {
    count = encode(&written, format, arguments);
    if (is_measured)
      break;
    // Only text can be cut; the size, the format's length and each argument need a word.
    if (count + 2 >= RECORD_WORD_LIMIT)
      return -1;
    words = MIN(written.record.words, RECORD_WORD_LIMIT);
    written = (struct print_record){open_record(ring, words), words - 2 - count};
  }
  close_record(&written.record, words, kind);
  if (kind == PRINT_BEFORE_TRAP)
    wait_until_consumed(ring, 8 * (written.record.start + words));
  return count;
}

// Each argument becomes a 64-bit word, so the format converts with %s, %lu and the like.
#define PRINT_WORDS(kind, format, ...) print(kind, format, PACKED_ARGUMENTS(((uint64_t[]){__VA_ARGS__})))
#define TEXT(pointer) ((uintptr_t)(pointer))

// Ends the kernel with a fixed message. It needs few registers, which count against the occupancy
// of every kernel that may stop.
#define STOP(message) stop("omprtl: " message "\n", sizeof "omprtl: " message)

INLINE _Noreturn static void stop(const char *message, uint32_t length) {
  struct ring *ring = host_ring();
  if (ring && is_first_active_lane()) {
    uint32_t words = 2 + (length + 7) / 8;
    struct record record = open_record(ring, words);
    put_word(&record, length);
    put_bytes(&record, message, length);
    close_record(&record, words, PRINT_BEFORE_TRAP);
    wait_until_consumed(ring, 8 * (record.start + words));
  }
  trap();
}

#define STOP_WITH(format, ...)                                \
  do {                                                        \
    if (is_first_active_lane())                               \
      PRINT_WORDS(PRINT_BEFORE_TRAP, format, __VA_ARGS__);    \
    trap();                                                   \
  } while (0)

// A target region captures the host's `stdout` and `stderr`, while a function refers to these.
static char device_streams[2];
REPLACEABLE void *stdout = &device_streams[0], *stderr = &device_streams[1];

static enum record_kind kind_for_stream(const void *stream) {
  struct ring *ring = host_ring();
  if (!ring || stream == &device_streams[0] || stream == ring->host_stdout)
    return PRINT_TO_STDOUT;
  if (stream == &device_streams[1] || stream == ring->host_stderr)
    return PRINT_TO_STDERR;
  STOP("device code can write only to stdout and stderr");
}

#if __clang_major__ < 20
// What clang turns printf into.
int32_t __llvm_omp_vprintf(const char *format, void *arguments, uint32_t) {
  uintptr_t to_stderr = (uintptr_t)format & (uintptr_t)1 << 63;
  return print(to_stderr ? PRINT_TO_STDERR : PRINT_TO_STDOUT, format - to_stderr, PACKED_ARGUMENTS(arguments));
}
#endif

#if __clang_major__ < 19
// These releases cannot call a variadic function, so stdio.h makes fprintf a printf of this.
const char *__omprtl_format_for_stream(void *stream, const char *format) {
  return format + ((uintptr_t)(kind_for_stream(stream) == PRINT_TO_STDERR) << 63);
}
#else
REPLACEABLE int vfprintf(void *stream, const char *format, __builtin_va_list arguments) {
  return print(kind_for_stream(stream), format, VARIADIC_ARGUMENTS(arguments));
}

REPLACEABLE int vprintf(const char *format, __builtin_va_list arguments) {
  return print(PRINT_TO_STDOUT, format, VARIADIC_ARGUMENTS(arguments));
}

REPLACEABLE int fprintf(void *stream, const char *format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  int count = vfprintf(stream, format, arguments);
  __builtin_va_end(arguments);
  return count;
}

REPLACEABLE int printf(const char *format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  int count = vprintf(format, arguments);
  __builtin_va_end(arguments);
  return count;
}
#endif

REPLACEABLE int puts(const char *text) { return PRINT_WORDS(PRINT_TO_STDOUT, "%s\n", TEXT(text)); }
REPLACEABLE int fputs(const char *text, void *stream) { return PRINT_WORDS(kind_for_stream(stream), "%s", TEXT(text)); }

REPLACEABLE int fputc(int c, void *stream) {
  return PRINT_WORDS(kind_for_stream(stream), "%c", c) < 0 ? -1 : (unsigned char)c;
}

REPLACEABLE int putc(int c, void *stream) { return fputc(c, stream); }
REPLACEABLE int putchar(int c) { return fputc(c, stdout); }
// The host has written everything by the end of the region.
REPLACEABLE int fflush(void *) { return 0; }

REPLACEABLE COLD _Noreturn void __assert_fail(const char *condition, const char *file, unsigned line, const char *function) {
  STOP_WITH("%s:%lu: %s: Assertion `%s' failed in team %lu, thread %lu.\n", TEXT(file), line, TEXT(function),
            TEXT(condition), team_id(), hardware_thread());
}

REPLACEABLE _Noreturn void abort(void) { STOP("device code called abort"); }
REPLACEABLE _Noreturn void exit(int status) { STOP_WITH("omprtl: device code called exit(%ld)\n", status); }

// The `error` directive with at(execution).
void __kmpc_error(location_t *, int32_t severity, const char *message) {
  enum { FATAL = 2 };
  const char *text = message ? message : "an error directive was reached";
  if (severity == FATAL)
    STOP_WITH("OpenMP error: %s\n", TEXT(text));
  context_t context = current_context();
  if (context & IN_PARALLEL || is_initial_thread(context))
    PRINT_WORDS(PRINT_TO_STDERR, "OpenMP warning: %s\n", TEXT(text));
}
