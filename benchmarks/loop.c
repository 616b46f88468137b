/* The timed loop of timing.py. It is compiled, so that no interpreter runs between two calls. */
#include <time.h>

/* A function of up to six integers or pointers, which x86-64 and AArch64 pass in registers. */
struct call {
  long (*function)(long, ...);
  long arguments[6];
};

static void repeat(const struct call *calls, int count, int runs) {
  for (int run = 0; run < runs; run++) {
    for (const struct call *call = calls; call < calls + count; call++) {
      const long *a = call->arguments;
      call->function(a[0], a[1], a[2], a[3], a[4], a[5]);
    }
  }
}

/* Returns the mean seconds of `runs` runs, which follow `untimed` ones. A run makes all the calls. */
double mean_seconds(const struct call *calls, int count, int untimed, int runs) {
  struct timespec start, end;
  repeat(calls, count, untimed);
  clock_gettime(CLOCK_MONOTONIC, &start);
  repeat(calls, count, runs);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return (end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec)) / runs;
}
