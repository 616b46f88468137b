/* Makes the mistake that its argument names, on rank 1 alone. All ranks share an id, so none can return. */
#include <string.h>

#include "interface.h"

void fgslib_gs_setup_(int *handle, const id *, const int *count, const MPI_Fint *, const int *size);
void fgslib_gs_op_(const int *handle, void *, const int *type, const int *op, const int *transpose);

static const char *mistake;

static int makes(const char *name) { return comm_of(MPI_COMM_WORLD).rank == 1 && strcmp(mistake, name) == 0; }

int main(int count, char **words) {
  MPI_Init(NULL, NULL);
  CHECK(count == 2);
  mistake = words[1];
  const struct comm world = comm_of(MPI_COMM_WORLD);
  const MPI_Fint comm = MPI_Comm_c2f(MPI_COMM_WORLD);
  const id ids[] = {1, 2};
  double values[] = {1, 2};
  int handle;

  fgslib_gs_setup_(&handle, ids, &(int){makes("count") ? -2 : 2}, &comm, &(int){world.size + makes("size")});
  struct gs_data *other = gs_setup(ids, 2, &world, makes("unique"), makes("method") ? METHODS : PAIRWISE, 0);
  if (makes("freed")) gs_free(other);
  gs(makes("null") ? NULL : values, DOUBLE, makes("differing") ? MAX : ADD, 0, other, NULL);
  fgslib_gs_op_(&handle, values, &(int){makes("type") ? 4 : 1}, &(int){1}, &(int){0});

  /* C can use a handle of Fortran's. */
  CHECK(comm_of(((const struct comm *)gs_hf2c(handle))->handle).rank == world.rank);
  gs(values, DOUBLE, ADD, 0, gs_hf2c(handle), NULL);
  CHECK(values[1] == 2.0 * world.size * world.size * world.size);
  /* Here the other ranks need nothing from rank 1, and wait where gridloom cannot reach them. */
  if (makes("alone")) gs_wait(-1);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  puts("checked");
  return 0;
}
