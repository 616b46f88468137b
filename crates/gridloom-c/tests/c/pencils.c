/* Pencils, a halo's sides and dot products. */
#include <complex.h>

#include "suite.h"

static void transposes(group all) {
  gridloom_plan plan;
  gridloom_box x, y, z;
  size_t grid[2];
  OK(gridloom_plan_pencils(all.comm, SIZES(5, 7, 4), SIZES(0, 1), GRIDLOOM_FLOAT64, NULL, &plan));
  OK(gridloom_transpose_grid(plan, 2, grid));
  OK(gridloom_plan_box(plan, GRIDLOOM_X_PENCIL, &x));
  OK(gridloom_plan_box(plan, GRIDLOOM_Y_PENCIL, &y));
  OK(gridloom_plan_box(plan, GRIDLOOM_Z_PENCIL, &z));
  EXPECT(grid[0] == all.size && x.count[0] == 5 && y.count[1] == 7 && z.count[2] == 4 && x.strides[2] == 1);

  double real[2][140];
  float complex wide[2][140];
  FOR_POINTS(p, x) real[0][p.place] = p.number;
  OK(gridloom_transpose(plan, GRIDLOOM_X_TO_Y, real[0], x.len, real[1], y.len, GRIDLOOM_ANY));
  FOR_POINTS(p, y) EXPECT(real[1][p.place] == p.number);
  FOR_POINTS(p, z) wide[0][p.place] = p.number * I;
  const gridloom_array from = {wide[0], z.len, GRIDLOOM_COMPLEX64}, to = {wide[1], x.len, GRIDLOOM_COMPLEX64};
  OK(gridloom_start(plan, GRIDLOOM_Z_TO_X, 1, 1, &from, &to));
  OK(gridloom_finish(plan));
  FOR_POINTS(p, x) EXPECT(wide[1][p.place] == p.number * I);
  OK(gridloom_transpose(plan, GRIDLOOM_Y_TO_X, real[1], y.len, real[1], x.len, GRIDLOOM_FLOAT64));
  FOR_POINTS(p, x) EXPECT(real[1][p.place] == p.number);
  if (all.size == 1) {
    float two[2][280] = {{0}};
    REFUSED("pencils cannot take that action", gridloom_forward(plan, real[0], x.len, real[1], z.len));
    REFUSED("made for one field", gridloom_transpose(plan, GRIDLOOM_X_TO_Y, two[0], 280, two[1], 280, GRIDLOOM_FLOAT32));
  }
  OK(gridloom_destroy(plan));
  REFUSED("does not fit", gridloom_plan_pencils(all.comm, SIZES(5, 7, 4), SIZES(5, 7), GRIDLOOM_INT8, NULL, &plan));
}

/* Each rank has one row of a periodic array with two columns. */
static void sides(group all) {
  gridloom_layout layout;
  gridloom_plan halo;
  int u[3][4] = {{-1, -1, -1, -1}, {-1, 10 * all.rank, 10 * all.rank + 1, -1}, {-1, -1, -1, -1}};
  OK(gridloom_layout_split(all.comm, 2, SIZES(all.size, 2), SIZES(all.size, 1), &layout));
  OK(gridloom_layout_set_ghosts(layout, 2, SIZES(1, 1), SIZES(1, 1)));
  OK(gridloom_plan_halo(all.comm, layout, GRIDLOOM_INT32, OPTIONS("periodic", "1"), &halo));
  const gridloom_array array = {u, 12, GRIDLOOM_INT32};
  const int only = GRIDLOOM_UPDATE | GRIDLOOM_ONLY;
  OK(gridloom_run(halo, only | GRIDLOOM_HIGH(0) | GRIDLOOM_LOW(1), 1, 1, NULL, &array));
  OK(gridloom_run(halo, only, 1, 1, NULL, &array));
  const int own = 10 * all.rank, next = 10 * ((all.rank + 1) % all.size);
  const int expected[3][4] = {{-1, -1, -1, -1}, {own + 1, own, own + 1, -1}, {next + 1, next, next + 1, -1}};
  EXPECT(!memcmp(u, expected, sizeof u));
  if (all.size > 1) return;
  REFUSED("a side of axis 2", gridloom_run(halo, only | GRIDLOOM_LOW(2), 1, 1, NULL, &array));
  REFUSED("needs GRIDLOOM_ONLY", gridloom_run(halo, GRIDLOOM_UPDATE | GRIDLOOM_LOW(0), 1, 1, NULL, &array));
  REFUSED("is no action", gridloom_run(halo, GRIDLOOM_ADD + GRIDLOOM_LOW(0), 1, 1, NULL, &array));
  REFUSED("a halo cannot take that action", gridloom_run(halo, GRIDLOOM_X_TO_Y, 1, 1, &array, &array));
  REFUSED("only a plan of pencils", gridloom_plan_layout(halo, GRIDLOOM_Y_PENCIL, &layout));
}

/* All ranks have id 1 twice, and one entry of their own. */
static void dots(group all) {
  gridloom_plan plan;
  double real, imaginary, w[] = {1, 2, 3};
  const double p[] = {10, 10, 100};
  const double complex a[] = {I, I, 2}, b[] = {3, 3, 1};
  const gridloom_array values = {w, 3, GRIDLOOM_FLOAT64}, other = {p, 3, GRIDLOOM_ANY};
  OK(gridloom_plan_gather_scatter(all.comm, 3, (int64_t[]){1, 1, 0}, NULL, &plan));
  OK(gridloom_apply_dot(plan, GRIDLOOM_ADD, 1, &values, &other, &real, NULL));
  EXPECT(w[0] == 3 * all.size && real == 330 * all.size);
  OK(gridloom_apply_dot(plan, GRIDLOOM_ADD, 1, &values, &values, &real, NULL));
  EXPECT(real == w[0] * w[0] + 9 * all.size && w[0] == 6 * all.size * all.size);
  OK(gridloom_dot(plan, 1, &(gridloom_array){a, 3, GRIDLOOM_COMPLEX128}, &(gridloom_array){b, 3, 0}, &real, &imaginary));
  EXPECT(real == 2 * all.size && imaginary == -3);
  if (all.size > 1) return;
  REFUSED("real or complex", gridloom_dot(plan, 1, &other, &values, &real, NULL));
  REFUSED("not int64", gridloom_dot(plan, 1, &(gridloom_array){w, 3, GRIDLOOM_INT64}, &other, &real, NULL));
  REFUSED("null", gridloom_dot(plan, 1, &values, NULL, &real, NULL));
  REFUSED("3 entries of 2 components", gridloom_dot(plan, 2, &values, &other, &real, NULL));
  REFUSED("cannot take that action", gridloom_apply_dot(plan, GRIDLOOM_UPDATE, 1, &values, &other, &real, NULL));
}

void pencils(group all) {
  transposes(all);
  sides(all);
  dots(all);
}
