#include <OMPGridValues.h>
#include <omprtl_grid_values.h>

#define COMPARE(OURS, theirs)                                                                      \
  static_assert(OURS##SLOT_SIZE == theirs.GV_Slot_Size);                                           \
  static_assert(OURS##WARP_SIZE == theirs.GV_Warp_Size);                                           \
  static_assert(OURS##WARP_SLOT_SIZE == theirs.warpSlotSize());                                    \
  static_assert(OURS##DEFAULT_NUM_TEAMS == theirs.GV_Default_Num_Teams);                           \
  static_assert(OURS##SIMPLE_BUFFER_SIZE == theirs.GV_SimpleBufferSize);                           \
  static_assert(OURS##MAX_WG_SIZE == theirs.GV_Max_WG_Size);                                       \
  static_assert(OURS##DEFAULT_WG_SIZE == theirs.GV_Default_WG_Size);                               \
  static_assert(OURS##MAX_WARP_NUMBER == theirs.maxWarpNumber());                                  \
  static_assert(theirs.GV_Max_Teams == 65536, "the one value that differs, as the docs say");

COMPARE(OMPRTL_GV_AMDGPU_WAVE64_, llvm::omp::AMDGPUGridValues64)
COMPARE(OMPRTL_GV_AMDGPU_WAVE32_, llvm::omp::AMDGPUGridValues32)
COMPARE(OMPRTL_GV_NVPTX_, llvm::omp::NVPTXGridValues)
