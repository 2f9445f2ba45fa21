// Under unified shared memory data is used in place, but its mappings are still counted.
#pragma omp requires unified_shared_memory
#include "support.h"

static int present(const void *address) { return omp_target_is_present(address, 0); }

static void close_inside_a_mapping_makes_no_copy(void) {
  int cells[16] = {0};
#pragma omp target data map(cells)
  {
    CHECK(present(cells) && omp_get_mapped_ptr(cells + 3, 0) == cells + 3);
#pragma omp target map(close, alloc : cells[4 : 4])
    cells[5] = 105;
    CHECK(present(cells));
  }
  CHECK(cells[5] == 105 && !present(cells));
}

static void close_alone_makes_a_copy(void) {
  int cells[4] = {1};
#pragma omp target data map(close, tofrom : cells)
  {
#pragma omp target map(cells)
    cells[0]++;
    CHECK(cells[0] == 1);
  }
  CHECK(cells[0] == 2);
}

// The structure is the host's own, so its pointer cannot lead to a copy.
static void close_behind_a_shared_pointer(void) {
  int cells[4] = {1};
  struct {
    int n, *p;
  } view = {4, cells};
#pragma omp target map(view) map(close, tofrom : view.p[0 : 4])
  view.p[0] += view.n;
  CHECK(cells[0] == 5 && view.p == cells && !present(cells) && !present(&view));
}

static void sections_may_overlap(void) {
  int cells[16] = {0}, *p = cells;
#pragma omp target data map(p[0 : 8])
#pragma omp target map(p[4 : 8])
  p[4] = p[11] = 1;
  CHECK(cells[4] == 1 && cells[11] == 1 && !present(cells) && !present(cells + 11));
}

static void the_host_uses_allocated_memory(void) {
  int *cell = omp_target_alloc(sizeof *cell, 0), seen = 0;
  *cell = 20;
#pragma omp target is_device_ptr(cell)
  *cell += 22;
  CHECK(!omp_target_memcpy(&seen, cell, sizeof seen, 0, 0, omp_get_initial_device(), 0));
  CHECK(*cell == 42 && seen == 42);
  omp_target_free(cell, 0);
}

// However badly the compiler describes the section.
static void updates_move_nothing(void) {
  static int plane[8][8] = {[7][3] = 1};
#pragma omp target data map(plane)
  {
#pragma omp target update from(plane[3 : 3 : 2][3 : 2])
  }
  CHECK(plane[7][3] == 1);
}

static void in_place(void) {
  updates_move_nothing();
  close_inside_a_mapping_makes_no_copy();
  close_alone_makes_a_copy();
  close_behind_a_shared_pointer();
  sections_may_overlap();
  the_host_uses_allocated_memory();
  mark_device();
}

MAIN(SCENARIO(in_place))
