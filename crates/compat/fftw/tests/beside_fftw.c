/* Served plans beside FFTW's own, and the functions that take either. With an argument, the program has no MPI
 * library of FFTW's, so that what gridloom cannot do gives null plans. */
#include "wave.h"

#define WORLD MPI_COMM_WORLD

/* The DFT of ones is their number, followed by zeros. */
static void one_axis(int has_fftw) {
  ptrdiff_t count[2], start[2];
  ptrdiff_t size = fftw_mpi_local_size_1d(36, WORLD, FFTW_FORWARD, 0, count, start, count + 1, start + 1);
  fftw_complex *data = fftw_alloc_complex(size);
  fftw_plan plan = fftw_mpi_plan_dft_1d(36, data, data, WORLD, FFTW_FORWARD, FFTW_ESTIMATE);
  CHECK((plan != NULL) == has_fftw);
  for (ptrdiff_t i = 0; i < count[0]; i++) data[i][0] = 1, data[i][1] = 0;
  if (plan) fftw_mpi_execute_dft(plan, data, data);
  for (ptrdiff_t i = 0; plan && i < count[1]; i++) CHECK(fabs(data[i][0] - (start[1] + i == 0) * 36) < 1e-12);
  fftw_destroy_plan(plan);
  fftw_free(data);
}

static void halfcomplex(int has_fftw) {
  ptrdiff_t count, start;
  double *data = fftw_alloc_real(fftw_mpi_local_size_2d(6, 8, WORLD, &count, &start));
  fftw_plan plan = fftw_mpi_plan_r2r_2d(6, 8, data, data, WORLD, FFTW_DHT, FFTW_R2HC, FFTW_MEASURE);
  CHECK((plan != NULL) == has_fftw);
  for (ptrdiff_t i = 0; i < count * 8; i++) data[i] = 1;
  if (plan) fftw_execute(plan);
  for (ptrdiff_t i = 0; plan && i < count * 8; i++) CHECK(fabs(data[i] - (start + i == 0) * 48) < 1e-12);
  fftw_destroy_plan(plan);
  fftw_free(data);
}

static void long_double(int has_fftw) {
  ptrdiff_t count, start;
  fftwl_mpi_init();
  fftwl_complex *data = fftwl_alloc_complex(fftwl_mpi_local_size_2d(6, 8, WORLD, &count, &start));
  fftwl_plan plan = fftwl_mpi_plan_dft_2d(6, 8, data, data, WORLD, FFTW_FORWARD, FFTW_ESTIMATE);
  CHECK((plan != NULL) == has_fftw);
  for (ptrdiff_t i = 0; i < count * 8; i++) data[i][0] = 1, data[i][1] = 0;
  if (plan) fftwl_mpi_execute_dft(plan, data, data);
  for (ptrdiff_t i = 0; plan && i < count * 8; i++) CHECK(fabsl(data[i][0] - (start + i == 0) * 48) < 1e-15);
  fftwl_destroy_plan(plan);
  fftwl_free(data);
}

static void serial_plan_and_wisdom(int has_fftw) {
  fftw_complex *data = fftw_alloc_complex(20);
  if (rank_in(WORLD) == 0 || !has_fftw) fftw_destroy_plan(fftw_plan_dft_1d(20, data, data, 1, FFTW_MEASURE));
  fftw_mpi_broadcast_wisdom(WORLD);
  fftw_mpi_gather_wisdom(WORLD);
  fftw_plan plan = fftw_plan_dft_1d(20, data, data, 1, FFTW_MEASURE | FFTW_WISDOM_ONLY);
  CHECK(plan != NULL);
  for (int i = 0; i < 20; i++) data[i][0] = 1, data[i][1] = 0;
  fftw_execute(plan);
  fftw_execute_dft(plan, data, data);
  CHECK(fabs(data[7][0] - 20) < 1e-12);
  char *text = fftw_sprint_plan(plan);
  CHECK(strstr(text, "(dft") && !strstr(text, "gridloom"));
  free(text);
  /* C++ takes this address for a smart pointer's deleter. */
  void (*volatile destroy)(fftw_plan) = fftw_destroy_plan;
  destroy(plan);
  fftw_free(data);
}

/* No flag makes the planner refuse, or touch the arrays. */
static void every_flag(void) {
  const unsigned flags[] = {FFTW_MEASURE, FFTW_PATIENT | FFTW_PRESERVE_INPUT, FFTW_EXHAUSTIVE | FFTW_NO_SIMD,
                            FFTW_WISDOM_ONLY, FFTW_WISDOM_ONLY | FFTW_PATIENT};
  struct wave w = new_wave(7, 10, 6, WORLD);
  for (int i = 0; i < 5; i++) {
    fill_wave(&w);
    fftw_plan plan = plan_wave(&w, WORLD, flags[i]);
    fftw_execute(plan);
    CHECK(has_its_peak(&w));
    fftw_destroy_plan(plan);
  }
  free(w.data);
}

/* A plan outlives its communicator, and the ranks may destroy a plan at different times. */
static void lifetimes(void) {
  MPI_Comm copy;
  MPI_Comm_dup(WORLD, &copy);
  struct wave w = new_wave(5, 9, 4, copy);
  fftw_plan first = plan_wave(&w, copy, 0);
  MPI_Comm_free(&copy);
  fill_wave(&w);
  fftw_execute(first);
  CHECK(has_its_peak(&w));

  double add, multiply, fused;
  fftw_flops(first, &add, &multiply, &fused);
  char *text = fftw_sprint_plan(first);
  CHECK(add + multiply + fused > 0 && fftw_cost(first) > 0 && fftw_estimate_cost(first) > 0);
  CHECK(strstr(text, "gridloom, forward: FFT of 5x9x4"));
  free(text);

  if (rank_in(WORLD) == 0) fftw_destroy_plan(first), fftw_mpi_cleanup(), fftw_mpi_init();
  fftw_plan second = plan_wave(&w, WORLD, 0);
  if (rank_in(WORLD) != 0) fftw_destroy_plan(first);
  fill_wave(&w);
  fftw_execute(second);
  CHECK(has_its_peak(&w));
  fftw_destroy_plan(second);
  free(w.data);
}

static void wrong_arguments(void) {
  fftw_complex data[64];
  CHECK(fftw_mpi_plan_dft_2d(4, 4 + rank_in(WORLD), data, data, WORLD, FFTW_FORWARD, FFTW_ESTIMATE) == NULL);
  CHECK(fftw_mpi_plan_many_dft(2, (ptrdiff_t[]){8, 8}, 1, 1, 1, data, data, WORLD, 1, FFTW_ESTIMATE) == NULL);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  fftw_mpi_init();
  int has_fftw = argc == 1;
  serial_plan_and_wisdom(has_fftw);
  one_axis(has_fftw);
  halfcomplex(has_fftw);
  long_double(has_fftw);
  every_flag();
  wrong_arguments();
  lifetimes();
  return finish();
}
