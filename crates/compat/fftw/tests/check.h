/* What the test programs share. With -DSINGLE they use FFTW's single precision. */
#include <fftw3-mpi.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef SINGLE
#define X(name) fftwf_##name
typedef float real;
#define TOLERANCE 2e-6
#else
#define X(name) fftw_##name
typedef double real;
#define TOLERANCE 4e-15
#endif

/* What the program is doing, for the message of a failed check. */
static char doing[256];

#define CHECK(condition)                                                              \
  do {                                                                                \
    if (!(condition)) {                                                               \
      fprintf(stderr, "%s:%d: %s fails %s\n", __FILE__, __LINE__, #condition, doing); \
      MPI_Abort(MPI_COMM_WORLD, 1);                                                   \
    }                                                                                 \
  } while (0)

static inline int rank_in(MPI_Comm comm) {
  int rank;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

static inline int size_of(MPI_Comm comm) {
  int size;
  MPI_Comm_size(comm, &size);
  return size;
}

static inline int finish(void) {
  int is_first = rank_in(MPI_COMM_WORLD) == 0;
  MPI_Finalize();
  if (is_first) puts("checked");
  return 0;
}
