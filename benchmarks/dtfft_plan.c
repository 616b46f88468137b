/* dtfft.h creates plans in inline functions, which Python cannot call. */
#include <dtfft.h>

/* Creates a plan as a program does that keeps dtFFT's defaults. */
int create_plan(int is_real, int is_single, int axes, const int32_t *dims, dtfft_plan_t *plan) {
  return (is_real ? dtfft_create_plan_r2c : dtfft_create_plan_c2c)(
      axes, dims, MPI_COMM_WORLD, is_single ? DTFFT_SINGLE : DTFFT_DOUBLE, DTFFT_ESTIMATE,
      DTFFT_EXECUTOR_FFTW3, plan);
}
