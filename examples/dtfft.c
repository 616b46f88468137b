/* A program for dtFFT, served by gridloom: it finds a plane wave in its spectrum, and goes back.
 *
 *   mpicc dtfft.c $(pkg-config --cflags --libs gridloom-dtfft) -lm && mpirun -n 4 ./a.out */
#include <dtfft.h>
#include <math.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int32_t dims[3] = {32, 24, 20}, wave[3] = {3, 5, 2}; /* x, y, z; x is fastest. */
  const double points = dims[0] * dims[1] * dims[2], tau = 2 * acos(-1);

  dtfft_plan_t plan;
  DTFFT_CALL(dtfft_create_plan_r2c(3, dims, MPI_COMM_WORLD, DTFFT_DOUBLE, DTFFT_ESTIMATE,
                                   DTFFT_EXECUTOR_FFTW3, &plan))
  int32_t start[3], count[3], out_start[3], out_count[3];
  size_t bytes;
  double *field, *spectrum, *back;
  DTFFT_CALL(dtfft_get_local_sizes(plan, start, count, out_start, out_count, NULL))
  DTFFT_CALL(dtfft_get_alloc_bytes(plan, &bytes))
  DTFFT_CALL(dtfft_mem_alloc(plan, bytes, (void**)&field))
  DTFFT_CALL(dtfft_mem_alloc(plan, bytes, (void**)&spectrum))
  DTFFT_CALL(dtfft_mem_alloc(plan, bytes, (void**)&back))

  size_t i = 0;
  for (int z = start[2]; z < start[2] + count[2]; z++)
    for (int y = start[1]; y < start[1] + count[1]; y++)
      for (int x = start[0]; x < start[0] + count[0]; x++)
        field[i++] = cos(tau * x * wave[0] / dims[0] + tau * y * wave[1] / dims[1] +
                         tau * z * wave[2] / dims[2]);
  DTFFT_CALL(dtfft_execute(plan, field, spectrum, DTFFT_EXECUTE_FORWARD, NULL))

  /* The spectrum is a Z pencil: z is fastest, then x, then y. */
  double error = 0;
  const double* mode = spectrum;
  for (int y = out_start[2]; y < out_start[2] + out_count[2]; y++)
    for (int x = out_start[1]; x < out_start[1] + out_count[1]; x++)
      for (int z = out_start[0]; z < out_start[0] + out_count[0]; z++, mode += 2) {
        double exact = x == wave[0] && y == wave[1] && z == wave[2] ? 0.5 : 0;
        error += hypot(mode[0] / points - exact, mode[1] / points);
      }

  DTFFT_CALL(dtfft_execute(plan, spectrum, back, DTFFT_EXECUTE_BACKWARD, NULL))
  while (i--) error += fabs(back[i] / points - field[i]);

  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("errors add up to %.1e\n", error);

  DTFFT_CALL(dtfft_mem_free(plan, field))
  DTFFT_CALL(dtfft_mem_free(plan, spectrum))
  DTFFT_CALL(dtfft_mem_free(plan, back))
  DTFFT_CALL(dtfft_destroy(&plan))
  MPI_Finalize();
  return error < 1e-9 ? 0 : 1;
}
