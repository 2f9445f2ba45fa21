// Sections that the compiler passes together with their pointer. A pointer that stayed mapped would
// hide, or collide with, whatever next has its address.
#include "support.h"

static int values[4], *global = values;

static int present(const void *address) { return omp_target_is_present(address, 0); }

static void regions_release_pointers(void) {
  int *local = values, *rows[1] = {values}, **table = rows;
#pragma omp target map(local, local[0 : 4])
  local[0] = 1;
#pragma omp target map(table[0][0 : 4])
  table[0][1] = 2;
#pragma omp target map(global[0 : 4])
  global[2] = 3;
  CHECK(values[0] == 1 && values[1] == 2 && values[2] == 3 && rows[0] == values);
  CHECK(!present(&local) && !present(rows) && !present(&global) && !present(values));
  mark_device();
}

static void data_constructs_release_pointers(void) {
  int *local = values, *rows[2] = {values, values + 2}, **table = rows;
#pragma omp target data map(local, local[0 : 4])
  CHECK(present(&local));
#pragma omp target data map(global[0 : 4]) use_device_ptr(global)
  CHECK(global != values);
  CHECK(!present(&local) && !present(&global));

#pragma omp target enter data map(to : table[0 : 2])
  for (int i = 0; i < 2; i++) {
#pragma omp target enter data map(to : table[i][0 : 2])
  }
#pragma omp target
  table[1][1] = 4;
  for (int i = 0; i < 2; i++) {
#pragma omp target exit data map(from : table[i][0 : 2])
    CHECK(present(rows));
  }
#pragma omp target exit data map(from : table[0 : 2])
  CHECK(values[3] == 4 && rows[1] == values + 2 && !present(rows) && !present(values));
  mark_device();
}

static void another_name_releases_no_pointer(void) {
#pragma omp target enter data map(to : global)
#pragma omp target enter data map(to : values)
#pragma omp target map(global[0 : 4])
  global[0] = 1;
#pragma omp target exit data map(from : global[0 : 4])
  CHECK(values[0] == 1 && present(&global) && !present(values));
  mark_device();
}

static void pointer_mapped_by_a_later_item(void) {
  int **address = &global;
#pragma omp target map(global[0 : 4]) map(to : address[0 : 1])
  global[0] = 1, address[0][1] = 2;
  CHECK(values[0] == 1 && values[1] == 2 && !present(&global));
  mark_device();
}

int resident[4];
#pragma omp declare target(resident)

// A routine that maps its argument, given an address that is the device's already.
static void add_one(int *cells, int n) {
#pragma omp target map(cells[0 : n])
  for (int i = 0; i < n; i++)
    cells[i]++;
}

static void device_addresses_are_used_in_place(void) {
  for (int n = 25; n < 1 << 20; n *= 128) {
    int *cells = calloc(n, sizeof *cells);
#pragma omp target data map(cells[0 : n])
#pragma omp target data use_device_ptr(cells)
    add_one(cells + n - 25, 25);
    CHECK(cells[n - 1] == 1 && cells[n - 25] == 1 && !present(cells));
  }
  add_one(omp_get_mapped_ptr(resident, 0), 4);
#pragma omp target update from(resident)
  CHECK(resident[3] == 1);
  mark_device();
}

static void address_of_another_gpu(void) { add_one(omp_target_alloc(16, 1), 4); }

MAIN(SCENARIO(device_addresses_are_used_in_place), SCENARIO(address_of_another_gpu),
     SCENARIO(regions_release_pointers), SCENARIO(data_constructs_release_pointers),
     SCENARIO(another_name_releases_no_pointer), SCENARIO(pointer_mapped_by_a_later_item))
