/* Runs the suite on MPI's ranks, on threads and alone, and then ends MPI with handles still alive. */
#include <mpi.h>

#include "suite.h"

gridloom_options options_of(const char *const *words) {
  gridloom_options options;
  OK(gridloom_options_create(&options));
  for (; *words; words += 2) OK(gridloom_options_set(options, words[0], words[1]));
  return options;
}

group group_of(gridloom_comm comm) {
  group all = {comm, 0, 0};
  OK(gridloom_comm_rank(comm, &all.rank));
  OK(gridloom_comm_size(comm, &all.size));
  return all;
}

static void suite(gridloom_comm comm, void *size) {
  group all = group_of(comm);
  EXPECT(all.size == *(size_t *)size);
  ffts(all);
  solvers(all);
  moves(all);
  pencils(all);
  collectives(all);
  halos(all);
  groups(all);
  files(all);
  if (all.size > 1) one_rank_is_wrong(all);
}

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

static gridloom_plan last;

static void at_exit(void) {
  const char *text;
  OK(gridloom_plan_describe(last, &text));
  EXPECT(strstr(text, "redistribution"));
  OK(gridloom_destroy(last));
  puts("done");
}

int main(int argc, char **argv) {
  gridloom_comm comm, world;
  int rank, size;
  REFUSED("not initialized", gridloom_comm_from_mpi(MPI_COMM_WORLD, &comm));
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  FAILS(GRIDLOOM_ERROR_MPI, "null", gridloom_comm_from_mpi(MPI_COMM_NULL, &comm));
  OK(gridloom_comm_world(&world));
  EXPECT(group_of(world).rank == (size_t)rank);

  MPI_Comm other;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &other);
  OK(gridloom_comm_from_mpi(other, &comm));
  MPI_Comm_free(&other);
  EXPECT(group_of(comm).rank == (size_t)(size - 1 - rank));
  suite(comm, &(size_t){size});
  if (rank == 0) {
    gridloom_comm solo;
    OK(gridloom_comm_threads(3, suite, &(size_t){3}));
    OK(gridloom_comm_solo(&solo));
    suite(solo, &(size_t){1});
    refusals();
  }
  barrier();

  for (int fault = 0; fault < RUN_FAULTS; fault++) {
    gridloom_comm spoilt;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    OK(gridloom_comm_from_mpi(other, &spoilt));
    wrong_run(group_of(spoilt), fault, barrier);
  }

  /* Each rank destroys these in its own order: two before a new plan, and the rest after MPI's end. */
  const char *methods[] = {"shared", "p2p", "neighbor", "datatype", "alltoall"};
  void *handles[] = {NULL, NULL, NULL, NULL, NULL, comm};
  for (size_t i = 0; i < COUNT(methods); i++) {
    OK(gridloom_plan_transpose(comm, 2, SIZES(4, 4), 1, 0, GRIDLOOM_INT8, OPTIONS("method", methods[i]), &last));
    handles[(i + rank) % COUNT(methods)] = last;
  }
  for (size_t i = 0; i < 2; i++) OK(gridloom_destroy(handles[i]));
  OK(gridloom_plan_transpose(world, 2, SIZES(size, size), 1, 0, GRIDLOOM_INT8, NULL, &last));
  MPI_Finalize();
  for (size_t i = 2; i < COUNT(handles); i++) OK(gridloom_destroy(handles[i]));
  char from[64] = {0}, to[64];
  FAILS(GRIDLOOM_ERROR_MPI, "finalized", gridloom_forward(last, from, size, to, size));
  return atexit(at_exit);
}
