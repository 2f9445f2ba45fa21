// rpc [CASE]: calls the host as LLVM's GPU libc does. A case ends the program from the device.
#include "check.h"
#include "rpc_client.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 100, SLAB = 2 << 20, STDOUT = 2 };

#pragma omp begin declare target
static int64_t call_with_texts(uint32_t opcode, uint64_t file, const char *first, const char *second) {
  struct port port = open_port(opcode);
  if (file)
    send(&port, file, 0, 0);
  send_text(&port, first);
  if (opcode == FOPEN)
    send(&port, second[0] | second[1] << 8, 0, 0);
  else if (second)
    send_text(&port, second);
  return finish_call(&port);
}

static int64_t read_into(void *buffer, uint32_t opcode, uint64_t size, uint64_t file) {
  struct port port = open_port(opcode);
  send(&port, size, file, 0);
  uint64_t received = receive_bytes(&port, buffer);
  return opcode == READ ? finish_call(&port) : (close_port(&port), received);
}
#pragma omp end declare target

// Lanes send different amounts, and those of one thread in three stay out.
static void prints_from_many_waves(void) {
  FILE *file = tmpfile();
  uint64_t stream = (uintptr_t)file;
  char long_text[200] = {0}, expected[300], line[300];
  memset(long_text, 'x', sizeof long_text - 1);
  int lengths[2 * THREADS] = {0}, lines = 0;
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(THREADS) map(lengths, long_text)
  for (int i = 0; i < 2 * THREADS; i++) {
    struct __attribute__((packed)) {
      int number;
      const char *first;
      double real;
      int width;
      const char *second;
    } arguments = {i, i % 2 ? long_text + i : NULL, i / 4.0, 5, "end"};
    if (i % 3)
      lengths[i] = print(PRINTF, stream, "%d %s %.2f %*s\n", &arguments);
  }
  rewind(file);
  for (; fgets(line, sizeof line, file); lines++) {
    int i = atoi(line);
    CHECK(lengths[i] == sprintf(expected, "%d %s %.2f   end\n", i, i % 2 ? long_text + i : "(null)", i / 4.0));
    CHECK(!strcmp(line, expected));
    lengths[i] = 0;
  }
  CHECK(lines == 2 * THREADS * 2 / 3);
}

static void keeps_the_order_of_output(void) {
  FILE *file = tmpfile();
  int saved = dup(1), wrong = 0;
  dup2(fileno(file), 1);
  printf("host ");
#pragma omp target map(wrong)
  {
    struct {
      int small;
      long large;
    } aligned = {-1, 1L << 40};
    wrong += print(PRINTF_STDOUT_ALIGNED, 0, "%d %ld ", &aligned) != 17;
    wrong += call_with_texts(PUTS, 0, "puts", NULL) != 6;
    wrong += call_with_texts(WRITE_STDOUT, 0, "write", NULL) != 6;
    wrong += call(FFLUSH, STDOUT, 0, 0) != 0;
  }
  static const char expected[] = "host -1 1099511627776 puts\0\nwrite";
  char text[100];
  dup2(saved, 1);
  CHECK(!wrong && pread(fileno(file), text, sizeof text, 0) == sizeof expected && !memcmp(text, expected, sizeof expected));
}

static void uses_files(void) {
  char path[32] = "/tmp/rpc-XXXXXX", moved[40], line[200], rest[200];
  close(mkstemp(path));
  sprintf(moved, "%s.new", path);
#define TEN "123456789,"
#define LINE TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN "\n"
  int failed_line = 0;
#define EXPECT(condition) (failed_line = (condition) || failed_line ? failed_line : __LINE__)
#pragma omp target map(failed_line, path, moved, line, rest)
  {
    uint64_t file = call_with_texts(FOPEN, 0, path, "w+");
    EXPECT(call_with_texts(WRITE, file, LINE "tail", NULL) == 136 && call(FTELL, file, 0, 0) == 136);
    EXPECT(call(FSEEK, file, 0, SEEK_SET) == 0 && read_into(line, FGETS, sizeof line, file) == 132);
    EXPECT(call(UNGETC, '>', file, 0) == '>' && !call(FEOF, file, 0, 0));
    EXPECT(read_into(rest, READ, sizeof rest, file) == 6 && read_into(line, FGETS, sizeof line, file) == 0);
    EXPECT(call(FEOF, file, 0, 0) && !call(FERROR, file, 0, 0));
    call(CLEARERR, file, 0, 0);
    EXPECT(!call(FEOF, file, 0, 0) && call(FFLUSH, 0, 0, 0) == 0 && call(FCLOSE, file, 0, 0) == 0);
    EXPECT(call_with_texts(RENAME, 0, path, moved) == 0 && call_with_texts(FOPEN, 0, path, "r") == 0);
    EXPECT(call_with_texts(REMOVE, 0, moved, NULL) == 0 && call_with_texts(REMOVE, 0, moved, NULL) == -1);
    EXPECT(call_with_texts(SYSTEM, 0, "exit 3", NULL) == 3 << 8);
  }
  check(!failed_line, "on the device", __FILE__, failed_line);
  CHECK(!strcmp(line, LINE) && !strcmp(rest, ">tail"));
}

static unsigned long long sum_on_host(void *argument) {
  int *values = argument, sum = 0;
  for (int i = 1; i <= values[0]; i++)
    sum += values[i];
  return sum;
}

static void allocates_and_calls(void) {
  uint64_t function = (uintptr_t)sum_on_host;
  int wrong = 0;
#pragma omp target parallel for num_threads(THREADS) reduction(+ : wrong) map(ran_on_device)
  for (int i = 0; i < THREADS; i++) {
    int *values = (int *)call(MALLOC, i < 3 ? SLAB : sizeof(int) * (i + 1), 0, 0);
    wrong += i < 3 && (uintptr_t)values % SLAB;
    for (int k = 0; k <= i; k++)
      values[k] = k ? k : i;
    struct port port = open_port(i < 64 ? HOST_CALL : OFFLOAD_HOST_CALL);
    send_bytes(&port, values, sizeof(int) * (i + 1));
    send(&port, function, 0, 0);
    wrong += finish_call(&port) != i * (i + 1) / 2;
    post(FREE, (uintptr_t)values);
    post(NO_OPERATION, 0);
    wrong += call(MALLOC, -1, 0, 0) != 0;
    if (i == 0)
      MARK_DEVICE();
  }
  CHECK(!wrong);
}

// A block belongs to the device, not to the image whose kernel asked for it.
static void frees_what_another_allocated(void) {
  uint64_t block = (uintptr_t)omp_target_alloc(64, 0);
#pragma omp target
  post(FREE, block);
}

// No wave waits for these to be done, yet the host must never get past the region.
static void ends(uint32_t opcode) {
#pragma omp target
  {
    print(PRINTF_STDOUT, 0, "last words: ", NULL);
    struct port port = open_port(opcode);
    if (opcode == EXIT || opcode == ABORT)
      send(&port, 0, 0, 0), receive(&port);
    send(&port, 42, 0, 0);
    close_port(&port);
  }
  _exit(0);
}

int main(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[1], "flood")) {
#pragma omp target
    for (;;)
      print(PRINTF_STDOUT, 0, "%5000d\n", &(int){1});
  }
  if (argc > 1)
    ends(!strcmp(argv[1], "exit") ? EXIT : !strcmp(argv[1], "abort") ? ABORT : !strcmp(argv[1], "free") ? FREE : 'z' << 24 | 7);
  keeps_the_order_of_output();
  prints_from_many_waves();
  uses_files();
  allocates_and_calls();
  frees_what_another_allocated();
  return finish();
}
