/* Solves laplace(u) = f in a periodic box, and compares u with the exact solution. */
#include <gridloom.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int status) {
  if (status == GRIDLOOM_OK) return;
  fprintf(stderr, "%s\n", gridloom_error_message());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/* The value at the centre of a cell. Each axis has the length 2 pi. */
static double exact(const gridloom_box *box, size_t i, size_t j, size_t k) {
  double x[3] = {i, j, k};
  for (int a = 0; a < 3; a++) x[a] = 2 * acos(-1) * (box->start[a] + x[a] + 0.5) / box->shape[a];
  return sin(x[0]) * cos(2 * x[1]) * sin(3 * x[2]);
}

#define FOR_POINTS(box)                       \
  for (size_t i = 0; i < box.count[0]; i++)   \
    for (size_t j = 0; j < box.count[1]; j++) \
      for (size_t k = 0; k < box.count[2]; k++)
#define PLACE(box) (i * box.strides[0] + j * box.strides[1] + k * box.strides[2])

int main(int argc, char **argv) {
  enum { N = 32 };
  gridloom_comm comm;
  gridloom_plan poisson;
  gridloom_box in;
  MPI_Init(&argc, &argv);
  check(gridloom_comm_from_mpi(MPI_COMM_WORLD, &comm));
  check(gridloom_plan_poisson(comm, 3, (size_t[]){N, N, N}, GRIDLOOM_FLOAT64, NULL, &poisson));
  check(gridloom_plan_box(poisson, GRIDLOOM_INPUT, &in));

  double *u = malloc(in.len * sizeof *u);
  FOR_POINTS(in) u[PLACE(in)] = -(1 + 4 + 9) * exact(&in, i, j, k);
  check(gridloom_forward(poisson, u, in.len, u, in.len));

  double error = 0;
  int rank;
  FOR_POINTS(in) error += pow(u[PLACE(in)] - exact(&in, i, j, k), 2) / (N * N * N);
  check(gridloom_comm_sum(comm, &error, 1));
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) printf("root mean square error: %.1e\n", sqrt(error));

  free(u);
  gridloom_destroy(poisson);
  gridloom_destroy(comm);
  MPI_Finalize();
  return sqrt(error) < 1e-13 ? 0 : 1;
}
