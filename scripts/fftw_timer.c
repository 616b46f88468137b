/* Preloaded ahead of FFTW or of libgridloom_fftw, this adds up the time that a process spends making and running
 * MPI plans, and prints both sums at its exit. It covers the calls of MPB, DAMASK and Dedalus. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

enum { PLANNING, RUNNING };
static double seconds[2];
/* FFTW's functions call each other through this library. */
static int depth;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* Python loads FFTW privately, where only its name finds it. */
static void *next(const char *name) {
  void *function = dlsym(RTLD_NEXT, name);
  return function ? function : dlsym(dlopen("libfftw3_mpi.so.3", RTLD_LAZY | RTLD_NOLOAD), name);
}

/* All these functions take up to 11 integers and pointers, so one signature passes any call on. */
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define TIMED(name, activity)                                    \
  long name(WORDS) {                                             \
    static long (*function)(WORDS);                              \
    if (!function) function = next(#name);                       \
    double began = depth++ ? 0 : now();                          \
    long result = function(a, b, c, d, e, f, g, h, i, j, k);     \
    if (--depth == 0) seconds[activity] += now() - began;        \
    return result;                                               \
  }

TIMED(fftw_mpi_plan_many_dft, PLANNING)
TIMED(fftw_mpi_plan_many_dft_r2c, PLANNING)
TIMED(fftw_mpi_plan_many_dft_c2r, PLANNING)
TIMED(fftw_mpi_plan_many_transpose, PLANNING)
TIMED(fftw_mpi_plan_many_dft_r2c_f03, PLANNING)
TIMED(fftw_mpi_plan_many_dft_c2r_f03, PLANNING)
TIMED(fftw_mpi_plan_dft_r2c_3d_f03, PLANNING)
TIMED(fftw_mpi_plan_dft_c2r_3d_f03, PLANNING)
TIMED(fftw_mpi_execute_dft, RUNNING)
TIMED(fftw_mpi_execute_dft_r2c, RUNNING)
TIMED(fftw_mpi_execute_dft_c2r, RUNNING)
/* Dedalus runs only its MPI plans with this. */
TIMED(fftw_execute, RUNNING)

__attribute__((destructor)) static void print(void) {
  if (seconds[PLANNING] > 0) fprintf(stderr, "MPI plans took %g and %g\n", seconds[PLANNING], seconds[RUNNING]);
}
