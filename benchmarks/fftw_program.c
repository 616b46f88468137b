/* usage: fftw_program WISDOM SECONDS KIND HOWMANY transposed|plain in|out N...
 *
 * A program for FFTW's MPI interface that knows nothing of gridloom. It plans a transform and its inverse with
 * FFTW_MEASURE, checks both on a plane wave, and times them for about SECONDS. KIND is complex, real, cosine or
 * transpose. It prints the seconds of planning, the median seconds of a round trip, and the larger error.
 * With -DSINGLE it works in single precision. */
#include <fftw3-mpi.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef SINGLE
#define X(name) fftwf_##name
typedef float real;
#else
#define X(name) fftw_##name
typedef double real;
#endif

enum { COMPLEX, REAL, COSINE, TRANSPOSE, MOST_AXES = 3, BATCHES = 15 };
static const char *KINDS[] = {"complex", "real", "cosine", "transpose"};
static const double PI = 3.14159265358979323846;

static int kind, axes;
static ptrdiff_t n[MOST_AXES], modes[MOST_AXES], howmany, count[2], start[2];

/* The real or imaginary `part` of one field at a point, before or after the forward transform. Each field is one
 * wave, whose transform is one peak. */
static double expected(const ptrdiff_t *index, ptrdiff_t field, int part, int is_spectrum) {
  double phase = 0, product = 1, points = 1;
  int is_peak = 1;
  for (int axis = 0; axis < axes; axis++) {
    ptrdiff_t wavenumber = 1 + (field + axis) % ((n[axis] - 1) / 2);
    phase += 2 * PI * (double)(wavenumber * index[axis] % n[axis]) / n[axis];
    product *= cos(PI * (double)(wavenumber * (2 * index[axis] + 1) % (4 * n[axis])) / (2 * n[axis]));
    points *= n[axis];
    is_peak &= index[axis] == wavenumber;
  }
  if (kind == TRANSPOSE) return (index[0] * 31 + index[1] * 7 + field) % 4093;
  if (is_spectrum) return is_peak && part == 0 ? points / (kind == REAL ? 2 : 1) : 0;
  return kind == COSINE ? product : part ? sin(phase) : cos(phase);
}

/* Fills the array, or with a `scale` returns its relative error. `split` is the axis that the ranks divide. */
static double visit(real *array, int is_spectrum, int split, int is_swapped, double scale) {
  int parts = kind == COMPLEX || (kind == REAL && is_spectrum) ? 2 : 1;
  ptrdiff_t extent[MOST_AXES], index[MOST_AXES], points = 1;
  memcpy(extent, modes, sizeof extent);
  extent[split] = count[split];
  if (kind == REAL && !is_spectrum) extent[axes - 1] *= 2;
  for (int axis = 0; axis < axes; axis++) points *= extent[axis];
  double sums[2] = {0, 0};
  for (ptrdiff_t point = 0; point < points; point++) {
    ptrdiff_t rest = point;
    for (int place = axes - 1; place >= 0; place--) {
      int axis = is_swapped && place < 2 ? 1 - place : place;
      index[axis] = rest % extent[axis] + (axis == split ? start[split] : 0);
      rest /= extent[axis];
    }
    for (ptrdiff_t i = 0; i < howmany * parts && index[axes - 1] < n[axes - 1]; i++) {
      double value = expected(index, i / parts, i % parts, is_spectrum);
      real *stored = &array[point * howmany * parts + i];
      if (scale == 0) *stored = value;
      sums[0] += pow(*stored - scale * value, 2), sums[1] += pow(scale * value, 2);
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return scale == 0 ? 0 : sqrt(sums[0] / sums[1]);
}

static X(plan) plan(int is_backward, void *in, void *out, unsigned flags) {
  X(r2r_kind) cosine = is_backward ? FFTW_REDFT01 : FFTW_REDFT10, kinds[] = {cosine, cosine, cosine};
  MPI_Comm world = MPI_COMM_WORLD;
  switch (kind) {
    case COMPLEX: return X(mpi_plan_many_dft)(axes, n, howmany, 0, 0, in, out, world, is_backward ? 1 : -1, flags);
    case COSINE: return X(mpi_plan_many_r2r)(axes, n, howmany, 0, 0, in, out, world, kinds, flags);
    case TRANSPOSE:
      return X(mpi_plan_many_transpose)(n[is_backward], n[!is_backward], howmany, 0, 0, in, out, world, flags);
    default:
      return is_backward ? X(mpi_plan_many_dft_c2r)(axes, n, howmany, 0, 0, in, out, world, flags)
                         : X(mpi_plan_many_dft_r2c)(axes, n, howmany, 0, 0, in, out, world, flags);
  }
}

static double slowest(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

static double round_trips(X(plan) plans[2], long runs) {
  MPI_Barrier(MPI_COMM_WORLD);
  double began = MPI_Wtime();
  for (long run = 0; run < 2 * runs; run++) X(execute)(plans[run % 2]);
  return slowest(MPI_Wtime() - began) / runs;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  X(mpi_init)();
  while (strcmp(argv[3], KINDS[kind]) != 0) kind++;
  howmany = atol(argv[4]);
  int is_transposed = strcmp(argv[5], "transposed") == 0;
  double period = 1;
  for (axes = 0; axes < argc - 7; axes++) {
    modes[axes] = n[axes] = atol(argv[7 + axes]);
    period *= kind == TRANSPOSE ? 1 : kind == COSINE ? 2 * n[axes] : n[axes];
  }
  if (kind == REAL) modes[axes - 1] = n[axes - 1] / 2 + 1;
  ptrdiff_t reals = (kind <= REAL ? 2 : 1) *
      X(mpi_local_size_many_transposed)(axes, modes, howmany, 0, 0, MPI_COMM_WORLD, count, start, count + 1, start + 1);
  real *field = X(alloc_real)(reals), *spectrum = strcmp(argv[6], "in") == 0 ? field : X(alloc_real)(reals);

  if (rank == 0) X(import_wisdom_from_filename)(argv[1]);
  X(mpi_broadcast_wisdom)(MPI_COMM_WORLD);
  double began = MPI_Wtime();
  X(plan) plans[] = {plan(0, field, spectrum, FFTW_MEASURE | is_transposed * FFTW_MPI_TRANSPOSED_OUT),
                     plan(1, spectrum, field, FFTW_MEASURE | is_transposed * FFTW_MPI_TRANSPOSED_IN)};
  double planning = slowest(MPI_Wtime() - began);
  X(mpi_gather_wisdom)(MPI_COMM_WORLD);
  if (rank == 0) X(export_wisdom_to_filename)(argv[1]);

  visit(field, 0, 0, 0, 0);
  X(execute)(plans[0]);
  double there = visit(spectrum, 1, is_transposed || kind == TRANSPOSE, is_transposed != (kind == TRANSPOSE), 1);
  X(execute)(plans[1]);
  double back = visit(field, 0, 0, 0, period);

  /* Unscaled round trips of anything but zeros would overflow. */
  memset(field, 0, reals * sizeof *field);
  double times[BATCHES];
  long runs = 1 + atof(argv[2]) / BATCHES / round_trips(plans, 2);
  for (int batch = 0; batch < BATCHES; batch++) times[batch] = round_trips(plans, runs);
  qsort(times, BATCHES, sizeof *times, ascending);
  if (rank == 0) printf("%g %g %g\n", planning, times[BATCHES / 2], there > back || there != there ? there : back);
  MPI_Finalize();
  return 0;
}
