// How a Fortran statement travels to the host, where fortran_host.c runs it on the program's own
// Fortran runtime. Each call on the device sends one step, in one or more records.

// The words of a record, after which come its bytes.
struct step {
  // The same for all steps of a statement, and for no other statement.
  uint64_t statement;
  uint32_t action;
  // How many bytes follow.
  uint32_t length;
  // Their meanings are given below.
  int64_t first, second;
};

enum action {
  // Unit; the bytes are the format.
  BEGIN_LIST_OUTPUT,
  BEGIN_FORMATTED_OUTPUT,
  BEGIN_FLUSH,
  // The bytes are the specifier's value.
  SET_ADVANCE,
  // Type, bytes in an element; the bytes are the elements.
  OUTPUT,
  // More bytes for the step before.
  CONTINUE,
  END,
  // Code, and the flags below; the bytes are the text.
  STOP_WITH_CODE,
  STOP_WITH_TEXT,
};
enum { IS_ERROR_STOP = 1, IS_QUIET_STOP = 2 };
