// On an APU with xnack on, mapped data is used in place, though nothing here requires that.
#include "support.h"

int scale = 2, table[2], linked[4], *rows;
#pragma omp declare target(scale, table, rows)
#pragma omp declare target link(linked)

struct view {
  int *values;
};

// Whether a kernel sees what the host wrote after the data was mapped.
static int sees_later_writes(int device) {
  int cell = 1, seen = 0;
#pragma omp target data map(to : cell) device(device)
  {
    cell = 2;
#pragma omp target map(from : seen) map(to : cell) device(device)
    seen = cell;
  }
  return seen == 2;
}

static void large_arrays_take_no_device_memory(void) {
  enum { SIZE = 200 << 20 }; // More than the GPU has.
  char *field = calloc(SIZE, 1), *seen_at;
#pragma omp target map(close, tofrom : field[0 : SIZE]) map(from : seen_at)
  field[SIZE - 1] = 7, seen_at = field;
  CHECK(field[SIZE - 1] == 7 && seen_at == field);
  free(field);
}

static void pointers_need_no_mapping(void) {
  int cells[2] = {1, 2};
  struct view view = {cells};
#pragma omp target map(view)
  view.values[1] += 40;
  CHECK(cells[1] == 42 && view.values == cells);
}

// A `declare target` variable lies in the image, so it still has a copy there.
static void globals_are_copied(void) {
  int cells[2] = {3, 4}, before, after;
  scale = 10, linked[3] = 5, rows = cells;
#pragma omp target map(from : before)
  before = scale++;
  CHECK(before == 2 && scale == 10);
#pragma omp target map(always, to : scale) map(from : after) map(linked, rows[0 : 2])
  after = scale++, linked[3] *= 2, rows[1] += 100;
  CHECK(after == 10 && scale == 10 && linked[3] == 10 && cells[1] == 104 && rows == cells);
#pragma omp target update from(scale)
  CHECK(scale == 11);
}

// The structure then needs a copy too, whose pointer differs from the host's.
static void write_through_a_pointer(int *values) {
  struct view view = {values};
#pragma omp target map(view, view.values[0 : 2])
  view.values[1] = 5;
  CHECK(values[1] == 0 && view.values == values);
#pragma omp target update from(values[0 : 2])
  CHECK(values[1] == 5);
}

static void pointers_lead_to_the_devices_own_copies(void) {
  int cells[2] = {0};
  write_through_a_pointer(table);
  CHECK(!omp_target_associate_ptr(cells, omp_target_alloc(sizeof cells, 0), sizeof cells, 0, 0));
  write_through_a_pointer(cells);
  CHECK(!omp_target_disassociate_ptr(cells, 0));
}

static void shared_pointer_to_a_copy(void) {
  struct view view = {table};
#pragma omp target enter data map(to : view)
#pragma omp target enter data map(to : view.values[0 : 2])
}

static void in_place(void) {
  mark_device();
  CHECK(sees_later_writes(0));
  large_arrays_take_no_device_memory();
  pointers_need_no_mapping();
  globals_are_copied();
  pointers_lead_to_the_devices_own_copies();
}

static void copied(void) {
  mark_device();
  CHECK(!sees_later_writes(0));
}

MAIN(SCENARIO(in_place), SCENARIO(copied), SCENARIO(shared_pointer_to_a_copy))
