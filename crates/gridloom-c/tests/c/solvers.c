/* Plans that work between two transforms, on waves whose results are known. */
#include <complex.h>
#include <math.h>

#include "suite.h"

#define PI 3.14159265358979323846
enum { ROWS = 6, COLUMNS = 12, ROOM = ROWS * COLUMNS };

static double angle(const point *p) { return 2 * PI * (p->index[0] / (double)ROWS + p->index[1] / (double)COLUMNS); }

/* Writes the input times its row's number, and the input plus the context's value. */
static void two_of_one(const gridloom_block *block, const void *from, void *to, void *context) {
  const double *u = from;
  double *v = to;
  EXPECT(block->axes == 2 && !block->stream && block->strides[block->order[1]] == 1);
  for (size_t i = 0; i < block->len; i++) {
    v[i] = u[i] * (block->start[0] + i / block->strides[0] % block->count[0]);
    v[block->field_stride + i] = u[i] + *(double *)context;
  }
}

static void made_from_an_fft(group all) {
  gridloom_plan fft, plan;
  gridloom_box in, out;
  double u[ROOM], v[2 * ROOM], k[COLUMNS], three = 3;
  double complex factors[2 * ROOM], modes[ROOM], results[2][ROOM];
  OK(gridloom_plan_fft(all.comm, 2, SIZES(ROWS, COLUMNS), GRIDLOOM_FLOAT64, NULL, &fft));
  OK(gridloom_plan_box(fft, GRIDLOOM_INPUT, &in));
  OK(gridloom_plan_box(fft, GRIDLOOM_OUTPUT, &out));
  OK(gridloom_fft_wavenumbers(fft, 1, 2 * PI, out.count[1], k));
  FOR_POINTS(p, in) u[p.place] = sin(angle(&p));
  OK(gridloom_forward(fft, u, in.len, modes, out.len));

  FOR_POINTS(p, out) factors[p.place] = 2, factors[out.len + p.place] = I * k[p.index[1] - out.start[1]];
  OK(gridloom_plan_convolution(fft, 1, 2, &(gridloom_array){factors, 2 * out.len, GRIDLOOM_COMPLEX128}, &plan));
  OK(gridloom_forward(plan, u, in.len, v, 2 * in.len));
  FOR_POINTS(p, in) EXPECT(fabs(v[p.place] - 2 * u[p.place]) + fabs(v[in.len + p.place] - cos(angle(&p))) < 1e-14);
  OK(gridloom_destroy(plan));

  OK(gridloom_plan_products(fft, 1, 1, 1, &(gridloom_term){0, 2, 0, 0}, &plan));
  OK(gridloom_forward(plan, modes, out.len, results[0], out.len));
  OK(gridloom_backward(fft, results[0], out.len, v, in.len));
  FOR_POINTS(p, in) EXPECT(fabs(v[p.place] - 1 + cos(2 * angle(&p))) < 1e-14);
  OK(gridloom_destroy(plan));

  const gridloom_array from = {modes, out.len, GRIDLOOM_ANY};
  const gridloom_array to[] = {{results[1], out.len, GRIDLOOM_ANY}, {results[0], out.len, GRIDLOOM_ANY}};
  OK(gridloom_plan_map(fft, GRIDLOOM_PHYSICAL, 1, 2, two_of_one, &three, &plan));
  OK(gridloom_start_fields(plan, 1, &from, 2, to));
  OK(gridloom_finish(plan));
  OK(gridloom_backward(fft, results[1], out.len, v, in.len));
  FOR_POINTS(p, in) EXPECT(fabs(v[p.place] - p.index[0] * u[p.place]) < 1e-14);
  OK(gridloom_backward(fft, results[0], out.len, v, in.len));
  FOR_POINTS(p, in) EXPECT(fabs(v[p.place] - 3 - u[p.place]) < 1e-14);

  gridloom_plan none;
  REFUSED("is no FFT", gridloom_plan_products(plan, 1, 1, 0, NULL, &none));
  REFUSED("names output 1", gridloom_plan_products(fft, 1, 1, 1, &(gridloom_term){all.rank == 0, 1, 0, 0}, &none));
  REFUSED("must name their dtype", gridloom_plan_convolution(fft, 1, 1, &from, &none));
  REFUSED("is null", gridloom_plan_map(fft, GRIDLOOM_SPECTRAL, 1, 1, all.rank ? two_of_one : NULL, NULL, &none));
  REFUSED("no Poisson solver", gridloom_poisson_set_shift(plan, 1));
  EXPECT(none == NULL);
  OK(gridloom_destroy(plan));
  OK(gridloom_destroy(fft));
}

static void poisson(group all) {
  gridloom_plan plan;
  gridloom_box box;
  float p_and_f[ROOM];
  gridloom_options options = OPTIONS("boundaries", "periodic,neumann-dirichlet");
  OK(gridloom_options_set_reals(options, "lengths", 2, (const double[]){2 * PI, PI / 2}));
  OK(gridloom_plan_poisson(all.comm, 2, SIZES(ROWS, COLUMNS), GRIDLOOM_FLOAT32, options, &plan));
  OK(gridloom_plan_box(plan, GRIDLOOM_OUTPUT, &box));
  OK(gridloom_poisson_set_shift(plan, 10));
#define WAVE(p) (sin(2 * PI * p.index[0] / ROWS) * cos(3 * PI / 2 * (p.index[1] + 0.5) / COLUMNS))
  FOR_POINTS(p, box) p_and_f[p.place] = -(1 + 9 + 10) * WAVE(p);
  OK(gridloom_forward(plan, p_and_f, box.len, p_and_f, box.len));
  FOR_POINTS(p, box) EXPECT(fabs(p_and_f[p.place] - WAVE(p)) < 2e-6);
  OK(gridloom_destroy(plan));
  OK(gridloom_options_set(options, "faces", "0,1"));
  REFUSED("stretched_axis", gridloom_plan_poisson(all.comm, 2, SIZES(4, 1), GRIDLOOM_FLOAT32, options, &plan));
  OK(gridloom_destroy(options));
}

void solvers(group all) {
  made_from_an_fft(all);
  poisson(all);
}
