// Fortran's `print`, `write` to an external unit, `flush` and `stop`.

// Flang passes this from each call of a statement to the next, without looking at it.
typedef uint64_t statement_t;

enum { STEP_WORDS = sizeof(struct step) / 8, PIECE_BYTES = 8 * (RECORD_WORD_LIMIT - 1 - STEP_WORDS) };

// A statement of 0 begins a new one, which takes its name from its place in the ring.
__attribute__((noinline)) static statement_t send(statement_t statement, enum action action, int64_t first, int64_t second,
                                                  const void *bytes, size_t length) {
  struct ring *ring = host_ring();
  if (!ring)
    trap();
  do {
    uint32_t piece = MIN(length, PIECE_BYTES), words = 1 + STEP_WORDS + (piece + 7) / 8;
    struct record record = open_record(ring, words);
    statement = statement ? statement : (uintptr_t)ring * 0x9e3779b97f4a7c15 + record.start;
    put_word(&record, statement);
    put_word(&record, action | (uint64_t)piece << 32);
    put_word(&record, first);
    put_word(&record, second);
    put_bytes(&record, bytes, piece);
    close_record(&record, words, FORTRAN_STATEMENT);
    action = CONTINUE, bytes = (const char *)bytes + piece, length -= piece;
  } while (length);
  return statement;
}

void *_FortranAioBeginExternalListOutput(int32_t unit, const char *, int32_t) {
  return (void *)send(0, BEGIN_LIST_OUTPUT, unit, 0, NULL, 0);
}

void *_FortranAioBeginExternalFormattedOutput(const char *format, size_t length, const struct descriptor *format_array,
                                              int32_t unit, const char *, int32_t) {
  if (format_array) {
    if (!is_contiguous(format_array))
      STOP("a format in a target region must be contiguous");
    format = format_array->data, length = element_count(format_array) * format_array->element_bytes;
  }
  return (void *)send(0, BEGIN_FORMATTED_OUTPUT, unit, 0, format, length);
}

void *_FortranAioBeginFlush(int32_t unit, const char *, int32_t) { return (void *)send(0, BEGIN_FLUSH, unit, 0, NULL, 0); }

// The statement runs later, so an error in it ends the program whatever `iostat` asks.
void _FortranAioEnableHandlers(void *, bool, bool, bool, bool, bool) {}

bool _FortranAioSetAdvance(void *statement, const char *value, size_t length) {
  return send((statement_t)statement, SET_ADVANCE, 0, 0, value, length);
}

int32_t _FortranAioEndIoStatement(void *statement) { return send((statement_t)statement, END, 0, 0, NULL, 0), 0; }

#define OUTPUT_SCALAR(name, type, T)                                                \
  bool _FortranAioOutput##name(void *statement, T value) {                          \
    return send((statement_t)statement, OUTPUT, type, sizeof value, &value, sizeof value); \
  }
OUTPUT_SCALAR(Integer8, INTEGER_1, int8_t)
OUTPUT_SCALAR(Integer16, INTEGER_2, int16_t)
OUTPUT_SCALAR(Integer32, INTEGER_4, int32_t)
OUTPUT_SCALAR(Integer64, INTEGER_8, int64_t)
OUTPUT_SCALAR(Integer128, INTEGER_16, __int128)
OUTPUT_SCALAR(Real32, REAL_4, float)
OUTPUT_SCALAR(Real64, REAL_8, double)
OUTPUT_SCALAR(Logical, LOGICAL_1, bool)

#define OUTPUT_COMPLEX(name, type, T)                                               \
  bool _FortranAioOutput##name(void *statement, T real, T imaginary) {              \
    T parts[] = {real, imaginary};                                                  \
    return send((statement_t)statement, OUTPUT, type, sizeof parts, parts, sizeof parts); \
  }
OUTPUT_COMPLEX(Complex32, COMPLEX_4, float)
OUTPUT_COMPLEX(Complex64, COMPLEX_8, double)

bool _FortranAioOutputAscii(void *statement, const char *text, size_t length) {
  return send((statement_t)statement, OUTPUT, CHARACTER, length, text, length);
}

bool _FortranAioOutputDescriptor(void *statement, const struct descriptor *array) {
  if (array->type == DERIVED)
    STOP("a target region cannot write a value of derived type; list its components");
  size_t count = element_count(array), at_once = is_contiguous(array) ? count : 1;
  for (size_t i = 0; i < count; i += at_once)
    send((statement_t)statement, OUTPUT, array->type, array->element_bytes, element(array, i), at_once * array->element_bytes);
  return true;
}

// The host ends the process, and until then this wave must not run on.
_Noreturn static void stop_program(enum action action, int32_t code, const char *text, size_t length, bool is_error, bool is_quiet) {
  if (is_first_active_lane())
    send(0, action, code, is_error * IS_ERROR_STOP | is_quiet * IS_QUIET_STOP, text, length);
  struct ring *ring = host_ring();
  wait_until_consumed(ring, __atomic_load_n(&ring->reserved, __ATOMIC_RELAXED));
  trap();
}

_Noreturn void _FortranAStopStatement(int32_t code, bool is_error, bool is_quiet) {
  stop_program(STOP_WITH_CODE, code, NULL, 0, is_error, is_quiet);
}

_Noreturn void _FortranAStopStatementText(const char *text, size_t length, bool is_error, bool is_quiet) {
  stop_program(STOP_WITH_TEXT, 0, text, length, is_error, is_quiet);
}

COLD _Noreturn void _FortranAReportFatalUserError(const char *message, const char *file, int32_t line) {
  STOP_WITH("%s:%lu: Fortran error in a target region: %s\n", TEXT(file), line, TEXT(message));
}
