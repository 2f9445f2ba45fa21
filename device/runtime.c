// The OpenMP device runtime, as one translation unit. `omprtl cc` compiles it to bitcode with the
// user's own clang, and the device link inlines it into each kernel.
//
// It defines OMPRTL_CODE_OBJECT_VERSION, and OMPRTL_FORTRAN for programs that hold Fortran.
// Each part uses only those above it, but for one function of deep_variables.c.

#include "hardware.h"
#include "context.h"
#include "ring.h"

#include "print.c"
#include "heap.c"
#include "libc.c"
#include "allocators.c"
#include "controls.c"
#include "lastprivate.c"
#include "team.c"
#include "parallel.c"
#include "loops.c"
#include "reductions.c"
#include "synchronisation.c"
#include "locks.c"
#include "tasks.c"
#include "kernel.c"
#include "routines.c"
#include "ompx.c"
#include "deep_variables.c"

#ifdef OMPRTL_FORTRAN
#include "fortran_descriptor.h"
#include "fortran_arrays.h"
#include "fortran_statement.h"

#include "fortran_io.c"
#include "fortran_assignment.c"
#include "fortran_scalars.c"
#include "fortran_intrinsics.c"
#endif
