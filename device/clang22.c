// What code from clang 22 and flang 22 calls and LLVM 19's device runtime lacks.
#include <stdint.h>

void __kmpc_parallel_51(void *location, int32_t thread, int32_t if_value,
                        int32_t num_threads, int32_t proc_bind, void *body,
                        void *wrapper, void **args, int64_t arg_count);

__attribute__((always_inline)) void
__kmpc_parallel_60(void *location, int32_t thread, int32_t if_value,
                   int32_t num_threads, int32_t proc_bind, void *body,
                   void *wrapper, void **args, int64_t arg_count,
                   int32_t strict) {
  (void)strict;
  __kmpc_parallel_51(location, thread, if_value, num_threads, proc_bind, body,
                     wrapper, args, arg_count);
}
