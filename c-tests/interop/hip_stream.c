// An interop object's HIP stream. The program is not linked with HIP, so that it can choose when
// that is loaded.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <stdatomic.h>

#include "../runtime/support.h"

#define HIP(name) ((__typeof__(&name))dlsym(dlopen("libamdhip64.so.5", RTLD_LAZY), #name))

static int is_for(omp_interop_t object, const char *name) {
  return strcmp(omp_get_interop_str(object, omp_ipr_fr_name, NULL), name) == 0;
}

static atomic_int is_released, has_ended;

static void held_work(hipStream_t stream, hipError_t status, void *unused) {
  while (!is_released)
    usleep(100);
  has_ended = 1;
}

// HIP numbers the two GPUs the other way round.
static void order_and_device(void) {
  omp_interop_t object = omp_interop_none;
#pragma omp interop init(targetsync : object)
  CHECK(is_for(object, "hsa") && !dlopen("libamdhip64.so.5", RTLD_LAZY | RTLD_NOLOAD));
#pragma omp interop destroy(object)
  CHECK(HIP(hipSetDevice)(0) == hipSuccess);

  int before = 0, after = 0, current = -1;
#pragma omp target map(before, ran_on_device) nowait depend(out : before)
  before = 1, MARK_DEVICE();
#pragma omp interop init(prefer_type("hip"), targetsync : object) nowait depend(in : before)
  CHECK(before == 1 && is_for(object, "hip") && omp_get_interop_int(object, omp_ipr_fr_id, NULL) == omp_ifr_hip);
  CHECK(omp_get_interop_int(object, omp_ipr_device, NULL) == 1);
  CHECK(HIP(hipGetDevice)(&current) == hipSuccess && current == 0);

  hipStream_t stream = omp_get_interop_ptr(object, omp_ipr_targetsync, NULL);
  CHECK(HIP(hipStreamAddCallback)(stream, held_work, NULL, 0) == hipSuccess);
#pragma omp interop use(object) nowait depend(out : after)
#pragma omp task shared(after) depend(inout : after)
  after = has_ended;
  usleep(20000);
  is_released = 1;
#pragma omp taskwait
  CHECK(after == 1);

  has_ended = 0;
  CHECK(HIP(hipStreamAddCallback)(stream, held_work, NULL, 0) == hipSuccess);
#pragma omp interop destroy(object)
  CHECK(has_ended);
}

// HIP's own copies know only HIP's own memory, so a buffer that both copy has to come from HIP.
static void memory_from_hip(void) {
  int values[4] = {1, 2, 3, 4}, copy[4] = {0};
  void *buffer;
  CHECK(HIP(hipMalloc)(&buffer, sizeof values) == hipSuccess);
  CHECK(omp_target_associate_ptr(values, buffer, sizeof values, 0, 0) == 0);
#pragma omp target map(always, to : values) map(from : ran_on_device)
  values[3] *= 10, MARK_DEVICE();
  CHECK(HIP(hipMemcpy)(copy, buffer, sizeof copy, hipMemcpyDeviceToHost) == hipSuccess && copy[3] == 40);
}

static void is_for_operand(void) {
  omp_interop_t object = omp_interop_none;
  if (getenv("LOAD_HIP"))
    CHECK(HIP(hipInit));
#pragma omp interop init(targetsync : object)
  CHECK(is_for(object, operand) && omp_get_interop_ptr(object, omp_ipr_targetsync, NULL));
#pragma omp interop destroy(object)
  mark_device();
}

MAIN(SCENARIO(order_and_device), SCENARIO(memory_from_hip), SCENARIO(is_for_operand))
