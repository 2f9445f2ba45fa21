// Diffusion on a ring that is split among the ranks. Each rank's part stays on its GPU, and only
// the cells at its edges are exchanged. With -DGPU_AWARE_MPI, MPI is given the GPU's own addresses.
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 512, STEPS = 20 };

static double initial(int cell) { return cell * 37 % 101; }
static double relax(double left, double centre, double right) { return (left + 2 * centre + right) / 4; }

// Cells 0 and CELLS + 1 are the halo: copies of the neighbours' edges.
static void send_edges(double *cells, int rank, int ranks) {
  int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
  MPI_Sendrecv(&cells[1], 1, MPI_DOUBLE, left, 0, &cells[CELLS + 1], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  MPI_Sendrecv(&cells[CELLS], 1, MPI_DOUBLE, right, 1, &cells[0], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

static void exchange_halo(double *cells, int rank, int ranks) {
#ifdef GPU_AWARE_MPI
#pragma omp target data use_device_ptr(cells)
  send_edges(cells, rank, ranks);
#else
#pragma omp target update from(cells[1])
#pragma omp target update from(cells[CELLS])
  send_edges(cells, rank, ranks);
#pragma omp target update to(cells[0])
#pragma omp target update to(cells[CELLS + 1])
#endif
}

// Repeats the whole ring on the host.
static int count_wrong_cells(const double *cells, int rank, int ranks) {
  int size = CELLS * ranks, wrong = 0;
  double(*ring)[size] = malloc(2 * sizeof *ring);
  for (int i = 0; i < size; i++)
    ring[0][i] = initial(i);
  for (int step = 0; step < STEPS; step++) {
    const double *from = ring[step % 2];
    for (int i = 0; i < size; i++)
      ring[1 - step % 2][i] = relax(from[(i + size - 1) % size], from[i], from[(i + 1) % size]);
  }
  for (int i = 0; i < CELLS; i++)
    wrong += cells[i + 1] != ring[STEPS % 2][rank * CELLS + i];
  free(ring);
  return wrong;
}

static int wave_size(void) {
#ifdef __AMDGCN__
  return __builtin_amdgcn_wavefrontsize();
#else
  return 0;
#endif
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  static double cells[2][CELLS + 2];
  for (int i = 0; i < CELLS; i++)
    cells[0][i + 1] = initial(rank * CELLS + i);
#pragma omp target data map(cells)
  for (int step = 0; step < STEPS; step++) {
    double *from = cells[step % 2], *to = cells[1 - step % 2];
    exchange_halo(from, rank, ranks);
#pragma omp target teams distribute parallel for
    for (int i = 1; i <= CELLS; i++)
      to[i] = relax(from[i - 1], from[i], from[i + 1]);
  }

  int wrong = count_wrong_cells(cells[STEPS % 2], rank, ranks), gpus = omp_get_num_devices(), wave;
#pragma omp target map(from : wave)
  wave = wave_size();
  printf("rank %d sees %d GPU, of wave size %d: %d wrong cells\n", rank, gpus, wave, wrong);
  MPI_Finalize();
  return wrong == 0 && gpus == 1 ? 0 : 1;
}
