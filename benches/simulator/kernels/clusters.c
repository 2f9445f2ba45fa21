// The assignment step of k-means: the nearest of 20 centres, in 6 dimensions.
#include "../harness.h"

// A different rounding could change which centre is nearest.
#pragma clang fp contract(off)

static int count, centre_count = 20, dimensions = 6;
static float *points, *centres;
static int *nearest;

static void set_up(int large) {
  count = large ? 300000 : 12000;
  int coordinates = count * dimensions, centre_coordinates = centre_count * dimensions;
  RANDOM_ARRAY(points, coordinates, UNIT_RANDOM);
  RANDOM_ARRAY(centres, centre_coordinates, UNIT_RANDOM);
  RANDOM_ARRAY(nearest, count, 0);
#pragma omp target enter data map(to : points[ : coordinates], centres[ : centre_coordinates], nearest[ : count])
}

static void kernel(void) {
  int n = count, k = centre_count, d = dimensions, *out = nearest;
  float *point = points, *centre = centres;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    float least = INFINITY;
    int choice = 0;
    for (int c = 0; c < k; c++) {
      float distance = 0;
      for (int j = 0; j < d; j++) {
        float gap = point[i * d + j] - centre[c * d + j];
        distance += gap * gap;
      }
      if (distance < least)
        least = distance, choice = c;
    }
    out[i] = choice;
  }
}

static double checksum(void) {
#pragma omp target update from(nearest[ : count])
  RETURN_WEIGHTED_SUM(nearest, count);
}
