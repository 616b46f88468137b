/* A program that traps as with -ffpe-trap=invalid,zero,overflow,underflow, from before MPI starts. */
#define _GNU_SOURCE
#include <fenv.h>
#include <float.h>

#include "check.h"

#define TRAPS (FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW)

static void keeps_traps(gridloom_comm comm, void *traps) {
  (void)comm;
  EXPECT(fegetexcept() == *(int *)traps);
}

int main(void) {
  gridloom_comm world;
  gridloom_plan fft, sums;
  const char *text;
  double values[] = {1, 2};
  gridloom_array array = {values, 2, GRIDLOOM_FLOAT64};
  feenableexcept(TRAPS);
  int traps = fegetexcept(); /* Some processors have none. */

  OK(gridloom_comm_world(&world));
  OK(gridloom_plan_fft(world, 2, (size_t[]){8, 6}, GRIDLOOM_FLOAT64, NULL, &fft));
  OK(gridloom_plan_describe(fft, &text));
  OK(gridloom_plan_report(fft, &text));
  OK(gridloom_plan_gather_scatter(world, 2, (int64_t[]){1, 1}, NULL, &sums));
  OK(gridloom_run(sums, GRIDLOOM_MAX, 1, 1, NULL, &array));
  EXPECT(values[0] == 2 && fetestexcept(TRAPS) == 0 && fegetexcept() == traps);
  OK(gridloom_comm_threads(2, keeps_traps, &traps));

  /* An overflow of the program's own data shows. */
  fedisableexcept(FE_OVERFLOW);
  values[0] = values[1] = DBL_MAX;
  OK(gridloom_run(sums, GRIDLOOM_ADD, 1, 1, NULL, &array));
  EXPECT(fetestexcept(TRAPS) == FE_OVERFLOW);
  puts("done");
  return 0;
}
