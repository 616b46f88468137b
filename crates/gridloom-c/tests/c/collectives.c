/* Reductions, broadcasts, gathers, owners and sums over shells. */
#include <complex.h>

#include "suite.h"

static void numbers(group all) {
  int16_t values[2] = {(int16_t)all.rank, (int16_t)-all.rank};
  const gridloom_array array = {values, 2, GRIDLOOM_INT16}, record = {values, 1, GRIDLOOM_RECORD(4)};
  OK(gridloom_comm_broadcast(all.comm, &record, all.size - 1));
  EXPECT(values[0] == (int)all.size - 1 && values[1] == -values[0]);
  values[0] = (int16_t)(5 - all.rank);
  OK(gridloom_comm_reduce(all.comm, GRIDLOOM_MAX, &array));
  EXPECT(values[0] == 5);
  REFUSED("GRIDLOOM_ADD", gridloom_comm_reduce(all.comm, all.rank ? GRIDLOOM_MAX : GRIDLOOM_UPDATE, &array));
  REFUSED("must be numbers", gridloom_comm_reduce(all.comm, GRIDLOOM_ADD, &record));
  REFUSED("root is", gridloom_comm_broadcast(all.comm, &array, all.size));
}

/* Rank r has row size - 1 - r, with a ghost at each end. */
static void rows(group all) {
  gridloom_layout layout;
  size_t owner;
  double x[4];
  OK(gridloom_layout_create(2, SIZES(all.size, 2), SIZES(all.size - 1 - all.rank, 0), SIZES(1, 2), &layout));
  OK(gridloom_layout_set_ghosts(layout, 2, SIZES(0, 1), SIZES(0, 1)));
  OK(gridloom_layout_coordinates(layout, 1, 4, 0.5, 4, x));
  EXPECT(x[0] == -1 && x[3] == 5);
  REFUSED("gridloom_layout_find_owners", gridloom_layout_owner(layout, 2, SIZES(0, 0), &owner));
  OK(gridloom_layout_find_owners(all.comm, layout));
  OK(gridloom_layout_periodic_owner(layout, 2, (ptrdiff_t[]){-1, 1}, (bool[]){true, false}, &owner));
  EXPECT(owner == 0);
  REFUSED("no owner of [0, -1]", gridloom_layout_periodic_owner(layout, 2, (ptrdiff_t[]){0, -1}, (bool[]){true, false}, &owner));

  int row[4] = {-1, 7, (int)all.rank, -1}, column[16];
  const gridloom_array array = {row, 4, GRIDLOOM_INT32}, whole = {column, all.size, GRIDLOOM_INT32};
  OK(gridloom_layout_gather(all.comm, layout, &array, all.rank ? NULL : &whole, 0, SIZES(0, 1), SIZES(all.size, 1)));
  EXPECT(all.rank > 0 || (column[0] == (int)all.size - 1 && column[all.size - 1] == 0));
  OK(gridloom_layout_scatter(all.comm, layout, &whole, &array, 0, SIZES(0, 0), SIZES(all.size, 1)));
  EXPECT(row[0] == -1 && row[1] == (int)all.rank && row[2] == (int)all.rank && row[3] == -1);
  REFUSED("the root's array has", gridloom_layout_gather(all.comm, layout, &array, &whole, 0, NULL, NULL));
  OK(gridloom_destroy(layout));
}

/* The 4 by 4 modes of a complex FFT lie at the distances 0, 1 or 1.41, 2 or 2.24, and 2.83. */
static void shells(group all) {
  gridloom_plan fft;
  gridloom_box box;
  size_t count;
  double sums[4];
  double complex ones[16];
  OK(gridloom_plan_fft(all.comm, 2, SIZES(4, 4), GRIDLOOM_COMPLEX128, NULL, &fft));
  OK(gridloom_plan_box(fft, GRIDLOOM_OUTPUT, &box));
  for (size_t i = 0; i < 16; i++) ones[i] = I;
  const gridloom_array spectrum = {ones, box.len, GRIDLOOM_COMPLEX128};
  OK(gridloom_fft_shell_count(fft, NULL, 0, &count));
  OK(gridloom_fft_shell_sums(fft, &spectrum, &spectrum, NULL, 0, count, sums));
  EXPECT(count == 4 && sums[0] == 1 && sums[1] == 8 && sums[2] == 6 && sums[3] == 1);
  REFUSED("room for 3", gridloom_fft_shell_sums(fft, &spectrum, &spectrum, NULL, 0, all.rank ? 4 : 3, sums));
  OK(gridloom_destroy(fft));
}

void collectives(group all) {
  numbers(all);
  rows(all);
  shells(all);
}
