/* Transforms of each family, from each way to describe a plan, against their definitions. */
#include "check.h"
#include "definition.h"

typedef enum { C2C, R2C, R2R } family_t;

typedef struct {
  family_t family;
  int ndims;
  int32_t dims[3];
  dtfft_r2r_kind_t kinds[3];
  bool is_single;
  bool has_bricks;
  dtfft_effort_t effort;
  dtfft_executor_t executor;
  dtfft_layout_t output;
} case_t;

static dtfft_plan_t create(case_t c, MPI_Comm comm) {
  const dtfft_precision_t precision = c.is_single ? DTFFT_SINGLE : DTFFT_DOUBLE;
  const dtfft_executor_t executor = c.executor ? c.executor : DTFFT_EXECUTOR_FFTW3;
  const dtfft_pencil_t brick = brick_of(c.dims);
  dtfft_plan_t plan;
#define REST comm, precision, c.effort, executor, &plan
  if (c.has_bricks) {
    DTFFT_CALL(c.family == C2C   ? dtfft_create_plan_c2c_pencil(&brick, REST)
               : c.family == R2C ? dtfft_create_plan_r2c_pencil(&brick, REST)
                                 : dtfft_create_plan_r2r_pencil(&brick, c.kinds, REST))
  } else {
    DTFFT_CALL(c.family == C2C   ? dtfft_create_plan_c2c(c.ndims, c.dims, REST)
               : c.family == R2C ? dtfft_create_plan_r2c(c.ndims, c.dims, REST)
                                 : dtfft_create_plan_r2r(c.ndims, c.dims, c.kinds, REST))
  }
  return plan;
}

static void store(case_t c, void* array, size_t i, double value) {
  if (c.is_single) ((float*)array)[i] = value;
  else ((double*)array)[i] = value;
}

static double complex load(case_t c, const void* array, size_t i, bool is_complex) {
  if (is_complex) return load(c, array, 2 * i, false) + I * load(c, array, 2 * i + 1, false);
  return c.is_single ? ((const float*)array)[i] : ((const double*)array)[i];
}

static void check(case_t c, MPI_Comm comm) {
  dtfft_plan_t plan = create(c, comm);
  const bool is_complex = c.family == C2C;
  const dtfft_pencil_t in =
      pencil_of(plan, c.has_bricks ? DTFFT_LAYOUT_X_BRICKS : DTFFT_LAYOUT_X_PENCILS);
  const dtfft_pencil_t out = pencil_of(plan, c.output ? c.output : DTFFT_LAYOUT_Z_PENCILS);
  double complex* exact = spectrum_of(c.ndims, c.dims, c.kinds, is_complex);
  double scale = 1;
  for (int axis = 0; axis < c.ndims; axis++) scale *= period(c.kinds[axis], c.dims[axis]);
  const double tolerance = (c.is_single ? 1e-6 : 1e-13) * scale;

  void *field = allocate(plan), *other = allocate(plan);
  /* Out of place, in place, and as each rank likes. */
  for (int way = 0; way < 3; way++) {
    void* modes = way == 1 || (way == 2 && rank % 2) ? field : other;
    for (size_t i = 0; i < in.size; i++) {
      const double complex value = sample(position(in, i, c.dims), is_complex);
      store(c, field, is_complex ? 2 * i : i, creal(value));
      if (is_complex) store(c, field, 2 * i + 1, cimag(value));
    }
    DTFFT_CALL(dtfft_execute(plan, field, modes, DTFFT_EXECUTE_FORWARD, NULL))
    for (size_t i = 0; i < out.size; i++)
      CHECK(cabs(load(c, modes, i, c.family != R2R) - exact[position(out, i, c.dims)]) < tolerance);
    DTFFT_CALL(dtfft_execute(plan, modes, field, DTFFT_EXECUTE_BACKWARD, NULL))
    for (size_t i = 0; i < in.size; i++) {
      const double complex value = scale * sample(position(in, i, c.dims), is_complex);
      CHECK(cabs(load(c, field, i, is_complex) - value) < 10 * tolerance);
    }
  }
  if (field) DTFFT_CALL(dtfft_mem_free(plan, field))
  if (other) DTFFT_CALL(dtfft_mem_free(plan, other))
  DTFFT_CALL(dtfft_destroy(&plan))
  free(exact);
}

int main(void) {
  begin();
  MPI_Comm grid = cartesian(2, (int[]){2, 2}), half;
  MPI_Comm_split(WORLD, rank / 2, -rank, &half);
  const dtfft_r2r_kind_t c1 = DTFFT_DCT_1, c2 = DTFFT_DCT_2, c3 = DTFFT_DCT_3, c4 = DTFFT_DCT_4;
  const dtfft_r2r_kind_t s1 = DTFFT_DST_1, s2 = DTFFT_DST_2, s3 = DTFFT_DST_3, s4 = DTFFT_DST_4;
  const dtfft_layout_t y_pencils = DTFFT_LAYOUT_Y_PENCILS, z_bricks = DTFFT_LAYOUT_Z_BRICKS;

  check((case_t){.family = C2C, 3, {6, 5, 9}}, WORLD);
  check((case_t){.family = C2C, 3, {6, 5, 9}, .is_single = true}, grid);
  check((case_t){.family = R2C, 3, {7, 5, 3}, .executor = DTFFT_EXECUTOR_MKL}, half);
  check((case_t){.family = R2C, 3, {8, 7, 5}, .is_single = true, .has_bricks = true}, WORLD);
  check((case_t){.family = R2R, 3, {5, 6, 7}, {c1, s2, c3}, .effort = DTFFT_MEASURE}, grid);
  check((case_t){.family = R2R, 3, {5, 6, 7}, {s4, c2, s1}, .has_bricks = true}, WORLD);
  check((case_t){.family = R2R, 2, {9, 6}, {c4, s3}, true, .output = y_pencils}, WORLD);

  /* dtFFT gives wrong values or aborts with these: a square half spectrum, axes of one point, and
   * ranks that hold nothing. */
  check((case_t){.family = R2C, 2, {14, 8}, .output = y_pencils}, WORLD);
  check((case_t){.family = C2C, 3, {5, 1, 1}}, WORLD);
  check((case_t){.family = R2C, 2, {3, 3}, .output = y_pencils}, WORLD);

  dtfft_config_t config = defaults();
  config.enable_z_slab = false, config.enable_y_slab = true, config.enable_fourier_reshape = true;
  config.enable_mpi_backends = true;
  DTFFT_CALL(dtfft_set_config(&config))
  check((case_t){.family = R2C, 3, {9, 6, 5}, .effort = DTFFT_PATIENT, .output = y_pencils}, WORLD);
  check((case_t){.family = C2C, 3, {7, 6, 5}, .has_bricks = true, .output = z_bricks}, WORLD);

  MPI_Comm_free(&grid);
  MPI_Comm_free(&half);
  return end();
}
