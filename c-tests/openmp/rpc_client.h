// A client of LLVM's RPC protocol, as the GPU libc of releases 20 to 22 has one.
#pragma once

#include <stdint.h>

enum {
  NO_OPERATION = 'c' << 24, EXIT, WRITE_STDOUT, WRITE_STDERR, WRITE, PUTS, READ, FGETS, FOPEN, FCLOSE, MALLOC, FREE,
  HOST_CALL, ABORT, FEOF, FERROR, CLEARERR, FSEEK, FTELL, FFLUSH, UNGETC,
  PRINTF_STDOUT_ALIGNED, PRINTF_STDERR_ALIGNED, PRINTF_ALIGNED, PRINTF_STDOUT, PRINTF_STDERR, PRINTF,
  REMOVE, RENAME, SYSTEM,
  OFFLOAD_HOST_CALL = 'o' << 24,
};

struct port {
  uint32_t index;
  int has_received;
};

#pragma omp begin declare target
#ifdef __AMDGCN__
__attribute__((weak, used, visibility("protected"))) struct {
  uint32_t port_count;
#ifdef WITH_DOORBELL // As after release 22.
  void *doorbell;
#endif
  uint32_t *host_flags, *wave_flags;
  struct {
    uint64_t lanes;
    uint32_t opcode;
  } *headers;
  uint64_t (*packets)[8];
  uint32_t locks[128];
} __llvm_rpc_client;
#define CLIENT __llvm_rpc_client

static uint64_t lanes_where(int condition) { return __builtin_amdgcn_uicmp(condition, 0, 33); }
static uint32_t lane(void) { return __builtin_amdgcn_workitem_id_x() % __builtin_amdgcn_wavefrontsize(); }
static int is_first_lane(void) { return lane() == __builtin_ctzll(lanes_where(1)); }
static void pause_wave(void) { __builtin_amdgcn_s_sleep(2); }

static int owns_packet(uint32_t index) {
  uint32_t host = __atomic_load_n(&CLIENT.host_flags[index], __ATOMIC_ACQUIRE);
  return __builtin_amdgcn_readfirstlane(host == __atomic_load_n(&CLIENT.wave_flags[index], __ATOMIC_RELAXED));
}

static void close_port(struct port *port) {
  __builtin_amdgcn_wave_barrier();
  if (is_first_lane())
    __atomic_fetch_and(&CLIENT.locks[port->index / 32], ~(1u << port->index % 32), __ATOMIC_RELEASE);
  __builtin_amdgcn_wave_barrier();
}

static struct port open_port(uint32_t opcode) {
  uint64_t lanes = lanes_where(1);
  for (struct port port = {0};; port.index = (port.index + 1) % CLIENT.port_count) {
    uint32_t bit = 1u << port.index % 32, locks = 0;
    if (is_first_lane())
      locks = __atomic_fetch_or(&CLIENT.locks[port.index / 32], bit, __ATOMIC_ACQUIRE);
    if (lanes_where(locks & bit))
      continue;
    if (owns_packet(port.index)) {
      if (is_first_lane())
        CLIENT.headers[port.index].lanes = lanes, CLIENT.headers[port.index].opcode = opcode;
      return port;
    }
    close_port(&port);
  }
}

static void hand_over(struct port *port) {
  uint32_t *flag = &CLIENT.wave_flags[port->index];
  __atomic_thread_fence(__ATOMIC_RELEASE);
  if (is_first_lane())
    __atomic_store_n(flag, !__atomic_load_n(flag, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
  __builtin_amdgcn_wave_barrier();
  port->has_received = 0;
}

static uint64_t *own_packet(struct port *port) {
  while (!owns_packet(port->index))
    pause_wave();
  return CLIENT.packets[port->index * __builtin_amdgcn_wavefrontsize() + lane()];
}
#else
// The host's version of a region is compiled, but never runs.
static uint64_t lanes_where(int condition) { __builtin_trap(); }
static void close_port(struct port *port) { __builtin_trap(); }
static struct port open_port(uint32_t opcode) { __builtin_trap(); }
static void hand_over(struct port *port) { __builtin_trap(); }
static uint64_t *own_packet(struct port *port) { __builtin_trap(); }
#endif

static void send(struct port *port, uint64_t first, uint64_t second, uint64_t third) {
  uint64_t *packet = own_packet(port);
  packet[0] = first, packet[1] = second, packet[2] = third;
  hand_over(port);
}

static uint64_t *receive(struct port *port) {
  if (port->has_received)
    hand_over(port);
  port->has_received = 1;
  return own_packet(port);
}

// The bytes follow a word with their number.
__attribute__((noinline)) static void send_bytes(struct port *port, const void *bytes, uint64_t size) {
  for (uint64_t start = 0; lanes_where(start < 8 + size); start += 64) {
    uint64_t *packet = own_packet(port);
    packet[0] = size;
    for (uint64_t at = start ? start : 8; at < start + 64 && at < 8 + size; at++)
      ((char *)packet)[at - start] = ((const char *)bytes)[at - 8];
    hand_over(port);
  }
}

__attribute__((noinline, unused)) static uint64_t receive_bytes(struct port *port, void *bytes) {
  uint64_t size = 0;
  for (uint64_t start = 0; lanes_where(start < 8 + size); start += 64) {
    uint64_t *packet = receive(port);
    size = start ? size : packet[0];
    for (uint64_t at = start ? start : 8; at < start + 64 && at < 8 + size; at++)
      ((char *)bytes)[at - 8] = ((char *)packet)[at - start];
  }
  return size;
}

__attribute__((no_builtin, unused)) static void send_text(struct port *port, const char *text) {
  uint64_t size = 0;
  while (text && text[size++])
    ;
  send_bytes(port, text, size);
}

// Returns the host's last word.
static int64_t finish_call(struct port *port) {
  int64_t result = *receive(port);
  close_port(port);
  return result;
}

__attribute__((noinline, unused)) static int64_t call(uint32_t opcode, uint64_t first, uint64_t second, uint64_t third) {
  struct port port = open_port(opcode);
  send(&port, first, second, third);
  return finish_call(&port);
}

// For requests that have no reply.
__attribute__((unused)) static void post(uint32_t opcode, uint64_t word) {
  struct port port = open_port(opcode);
  send(&port, word, 0, 0);
  close_port(&port);
}

// `file` is 0 where the opcode implies one.
__attribute__((noinline, unused)) static int print(uint32_t opcode, uint64_t file, const char *format, const void *arguments) {
  struct port port = open_port(opcode);
  if (file)
    send(&port, file, 0, 0);
  send_text(&port, format);
  send_bytes(&port, arguments, *receive(&port));
  for (;;) {
    uint64_t *packet = receive(&port), result = packet[0], string = packet[1];
    if (!lanes_where(string != 0))
      return close_port(&port), result;
    send_text(&port, (const char *)string);
  }
}
#pragma omp end declare target
