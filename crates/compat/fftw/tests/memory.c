/* Many plans of all kinds on one array take about one more copy of it, at any time, and give that back. */
#include "check.h"

enum { N = 160, FIELDS = 20, MOST_PLANS = 48 };

/* The KiB of a line of a file in /proc/self. */
static double kibibytes(const char *file, const char *name) {
  char line[256];
  double value = -1;
  FILE *lines = fopen(file, "r");
  while (fgets(line, sizeof line, lines))
    if (strncmp(line, name, strlen(name)) == 0) value = atof(line + strlen(name));
  fclose(lines);
  CHECK(value >= 0);
  return value;
}

/* The memory of all ranks together, in which shared pages count once. */
static double bytes_in_use(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  double bytes = 1024 * kibibytes("/proc/self/smaps_rollup", "Pss:");
  MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return bytes;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  fftw_mpi_init();
  double array = 16. * N * N * N;
  size_t bytes = array / size_of(MPI_COMM_WORLD) * 1.1;
  void *a = memset(fftw_malloc(bytes), 1, bytes), *b = memset(fftw_malloc(bytes), 1, bytes);
  double before = bytes_in_use();

  fftw_plan plans[MOST_PLANS];
  int count = 0;
  for (int is_transposed = 0; is_transposed < 2; is_transposed++) {
    unsigned there = is_transposed * FFTW_MPI_TRANSPOSED_OUT, back = is_transposed * FFTW_MPI_TRANSPOSED_IN;
    for (int is_in_place = 0; is_in_place < 2; is_in_place++) {
      void *out = is_in_place ? a : b;
      MPI_Comm comm;
      MPI_Comm_dup(MPI_COMM_WORLD, &comm);
      plans[count++] = fftw_mpi_plan_dft_r2c_3d(N, N, 2 * N - 2, a, out, comm, there);
      plans[count++] = fftw_mpi_plan_dft_c2r_3d(N, N, 2 * N - 2, out, a, comm, back);
      plans[count++] = fftw_mpi_plan_dft_3d(N, N, N, a, out, comm, FFTW_FORWARD, there);
      plans[count++] = fftw_mpi_plan_dft_3d(N, N, N, out, a, comm, FFTW_BACKWARD, back);
      plans[count++] = fftw_mpi_plan_many_dft(3, (ptrdiff_t[]){N / 4, N / 2, 64}, FIELDS, 0, 0, a, out, comm, 1, there);
      plans[count++] = fftw_mpi_plan_many_dft_c2r(2, (ptrdiff_t[]){N * 10, N * 10}, 3, 0, 0, out, a, comm, back);
      plans[count++] = fftw_mpi_plan_many_dft_c2r(3, (ptrdiff_t[]){N / 2, N / 2, 60}, FIELDS, 0, 0, out, a, comm, back);
      plans[count++] = fftw_mpi_plan_r2r_2d(N * 16, N * 20, a, out, comm, FFTW_REDFT10, FFTW_RODFT10, there);
      plans[count++] = fftw_mpi_plan_many_transpose(N, N * N, 2, 0, 0, a, out, comm, there);
      MPI_Comm_free(&comm);
    }
  }
  for (int i = 0; i < count; i++) memset(a, 0, bytes), memset(b, 0, bytes), fftw_execute(plans[i]);
  double copies = (bytes_in_use() - before) / array;
  for (int i = 0; i < count; i++) fftw_destroy_plan(plans[i]);
  double left = (bytes_in_use() - before) / array;
  snprintf(doing, sizeof doing, "with %.2f copies, and %.2f at the end", copies, left);
  if (rank_in(MPI_COMM_WORLD) == 0) puts(doing);
  /* Rings and blocks add to the copy. What is left is the library's code, and what malloc keeps. */
  CHECK(copies - left < 1.3 && left < 0.5);
  return finish();
}
