// A client of LLVM's RPC with a layout that omprtl does not know.
#define WITH_DOORBELL
#include "rpc_client.h"

int main(void) {
#pragma omp target
  post(NO_OPERATION, 0);
}
