// Each file here has a slow kernel and its corrected twin, which leave the same values in `out`.
#include <omp.h>

enum { N = 256, COUNT = N * N };

#define PATTERNS(X)                                                            \
  X(atomic_contention) X(bank_conflicts) X(few_teams) X(idle_lanes)            \
  X(low_occupancy) X(one_thread) X(scattered_access) X(scratch) X(small_teams)

// Both arrays have COUNT elements, and are mapped.
typedef void Version(const float *in, float *out);
#define DECLARE(name) Version name, name##_corrected;
PATTERNS(DECLARE)
