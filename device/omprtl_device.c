// What the OpenMP device runtimes in Debian lack. Compile this file into an offload program, as C
// or C++, with the program's own compiler and offload flags. It adds nothing to the host's code.

#if defined(_OPENMP) && defined(__AMDGCN__)

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma omp begin declare target device_type(nohost)

// Weak, because each library of a program may carry this file.
#define DEVICE_API __attribute__((weak))

// In the compiler's table of runtime functions, but in no device runtime. The dispatch packet is
// the one source that is the same under every code object version.
DEVICE_API uint32_t __kmpc_get_hardware_num_blocks(void) {
  struct dispatch_packet {
    uint16_t header, setup, group_size[3], reserved;
    uint32_t grid_size[3];
  };
  typedef __attribute__((address_space(4))) const struct dispatch_packet *packet_pointer;
  packet_pointer packet = (packet_pointer)__builtin_amdgcn_dispatch_ptr();
  return (packet->grid_size[0] - 1) / packet->group_size[0] + 1;
}

// Unoptimised C++ names it in the table of every abstract class.
DEVICE_API void __cxa_pure_virtual(void) { __builtin_trap(); }

#include "printf.h"
#ifdef OMPRTL_LLVM19_RUNTIME
#include "llvm19_runtime.h"
#endif

#pragma omp end declare target
#ifdef __cplusplus
}
#endif

#else
// ISO C forbids an empty file.
typedef int omprtl_device_library;
#endif
