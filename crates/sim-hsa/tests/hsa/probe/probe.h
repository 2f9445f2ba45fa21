/* A client of the real HSA headers. Each CASE is run in a process of its own, by name. */
#ifndef PROBE_H
#define PROBE_H

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CASE(name) void case_##name(void)

#define CHECK(condition)                                                  \
  do {                                                                    \
    if (!(condition)) {                                                   \
      fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
      exit(99);                                                           \
    }                                                                     \
  } while (0)
#define OK(call) CHECK((call) == HSA_STATUS_SUCCESS)
#define FAILS(status, call) CHECK((int)(call) == (int)HSA_STATUS_##status)

#define FENCES(acquire, release) (HSA_FENCE_SCOPE_##acquire << 9 | HSA_FENCE_SCOPE_##release << 11)
#define BARRIER_BIT (1 << HSA_PACKET_HEADER_BARRIER)

uint64_t omprtl_sim_counter(const char *name);

extern hsa_agent_t cpu, gpus[8];
extern int gpu_count;
/* Starts HSA and finds those. Their handles last until it is shut down. */
void start(void);

hsa_amd_memory_pool_t pool_of(hsa_agent_t agent, uint32_t flags);
void *device_memory(hsa_agent_t gpu, size_t size);
/* Fine-grained and zeroed, with access for every GPU. */
void *host_memory(size_t size);

hsa_signal_t new_signal(hsa_signal_value_t value);
void wait_for(hsa_signal_t signal);
/* Whether the signal is still above 0 after long enough for ready work to have run. */
bool stays_pending(hsa_signal_t signal);
/* Between GPU 0 and the host, waiting for the end. */
void copy(void *to, const void *from, size_t size);

/* Its error callback prints the status and ends the process with status 0. */
hsa_queue_t *new_queue(hsa_agent_t gpu);
/* Writes and rings a 64-byte packet. */
void submit(hsa_queue_t *queue, const void *packet);
void submit_barrier(hsa_queue_t *queue, uint16_t header, hsa_signal_t first, hsa_signal_t second,
                    hsa_signal_t completion);

/* The file that PROBE_KERNELS names. */
void *read_kernels(size_t *size);
hsa_status_t try_load(hsa_agent_t gpu, const void *image, size_t size, hsa_executable_t *executable);
hsa_executable_t load_kernels(hsa_agent_t gpu);
/* One thread of a kernel that takes two words, on GPU 0, with a new completion signal. */
hsa_kernel_dispatch_packet_t kernel(const char *name, const void *first, const void *second);
/* Submits to a new queue of GPU 0 and waits. */
void run(hsa_kernel_dispatch_packet_t packet);

#endif
