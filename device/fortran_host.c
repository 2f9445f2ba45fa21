// The host's half of Fortran's output and `stop` in a target region. `omprtl cc` links it into the
// program, so that a statement runs on the Fortran runtime and the units that the host code uses.

#define _GNU_SOURCE
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fortran_descriptor.h"
#include "fortran_statement.h"

void *_FortranAioBeginExternalListOutput(int unit, const char *file, int line);
void *_FortranAioBeginExternalFormattedOutput(const char *format, size_t, const void *, int unit, const char *file, int line);
void *_FortranAioBeginFlush(int unit, const char *file, int line);
bool _FortranAioSetAdvance(void *, const char *, size_t);
bool _FortranAioOutputDescriptor(void *, const struct descriptor *);
int _FortranAioEndIoStatement(void *);
_Noreturn void _FortranAStopStatement(int code, bool is_error, bool is_quiet);
_Noreturn void _FortranAStopStatementText(const char *, size_t, bool is_error, bool is_quiet);

static const char place[] = "target region";

struct saved_step {
  struct step step;
  char *bytes;
  size_t length;
  struct saved_step *next;
};

// The steps of many threads arrive mixed, so each statement's wait here for its end.
struct statement {
  uint64_t name;
  struct saved_step *first, *last;
};
static void *open_statements;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int compare_names(const void *left, const void *right) {
  uint64_t a = ((const struct statement *)left)->name, b = ((const struct statement *)right)->name;
  return (a > b) - (a < b);
}

static void *checked(void *allocated) {
  if (!allocated) {
    fputs("omprtl: the host has no memory for a target region's Fortran output\n", stderr);
    abort();
  }
  return allocated;
}

static struct statement *statement_named(uint64_t name) {
  struct statement key = {.name = name}, **found = tfind(&key, &open_statements, compare_names);
  if (found)
    return *found;
  struct statement *new = checked(malloc(sizeof key));
  *new = key;
  checked(tsearch(new, &open_statements, compare_names));
  return new;
}

static void save(struct statement *statement, const struct step *step) {
  if (step->action != CONTINUE) {
    struct saved_step *saved = checked(malloc(sizeof *saved));
    *saved = (struct saved_step){.step = *step};
    *(statement->last ? &statement->last->next : &statement->first) = saved;
    statement->last = saved;
  }
  struct saved_step *last = statement->last;
  last->bytes = checked(realloc(last->bytes, last->length + step->length + 1));
  memcpy(last->bytes + last->length, step + 1, step->length);
  last->length += step->length;
}

static void output(void *io, const struct saved_step *saved) {
  int64_t element_bytes = saved->step.second, count = element_bytes ? saved->length / element_bytes : 1;
  struct descriptor array = {saved->bytes, element_bytes, DESCRIPTOR_VERSION, .rank = 1, .type = saved->step.first,
                             .dimensions = {{1, count, element_bytes}}};
  _FortranAioOutputDescriptor(io, &array);
}

// Returns the Fortran runtime's handle for the statement.
static void *run(void *io, const struct saved_step *saved) {
  int unit = saved->step.first;
  switch (saved->step.action) {
  case BEGIN_LIST_OUTPUT:
    return _FortranAioBeginExternalListOutput(unit, place, 0);
  case BEGIN_FORMATTED_OUTPUT:
    return _FortranAioBeginExternalFormattedOutput(saved->bytes, saved->length, NULL, unit, place, 0);
  case BEGIN_FLUSH:
    return _FortranAioBeginFlush(unit, place, 0);
  case SET_ADVANCE:
    _FortranAioSetAdvance(io, saved->bytes, saved->length);
    return io;
  case OUTPUT:
    output(io, saved);
    return io;
  default:
    _FortranAioEndIoStatement(io);
    return NULL;
  }
}

static void finish(struct statement *statement) {
  void *io = NULL;
  for (struct saved_step *saved = statement->first; saved; saved = saved->next)
    io = run(io, saved);
  // What a kernel wrote before it failed must not be lost with the process.
  _FortranAioEndIoStatement(_FortranAioBeginFlush(statement->first->step.first, place, 0));
  for (struct saved_step *saved = statement->first, *next; saved; saved = next) {
    next = saved->next;
    free(saved->bytes), free(saved);
  }
  tdelete(statement, &open_statements, compare_names);
  free(statement);
}

// Runs first among the exit handlers, after the Fortran runtime has closed its units. The later
// ones would wait for the kernel, which waits for this thread.
static void exit_at_once(int status, void *) {
  fflush(NULL);
  _exit(status);
}

_Noreturn static void stop(const struct step *step) {
  bool is_error = step->second & IS_ERROR_STOP, is_quiet = step->second & IS_QUIET_STOP;
  on_exit(exit_at_once, NULL);
  if (step->action == STOP_WITH_CODE)
    _FortranAStopStatement(step->first, is_error, is_quiet);
  _FortranAStopStatementText((const char *)(step + 1), step->length, is_error, is_quiet);
}

// Weak, because a link may name this file more than once.
__attribute__((weak, visibility("default"))) void __omprtl_fortran_statement(const uint64_t *words, uint64_t) {
  const struct step *step = (const struct step *)words;
  pthread_mutex_lock(&lock);
  if (step->action == STOP_WITH_CODE || step->action == STOP_WITH_TEXT)
    stop(step);
  struct statement *statement = statement_named(step->statement);
  save(statement, step);
  if (step->action == END)
    finish(statement);
  pthread_mutex_unlock(&lock);
}
