/* Threads run different plans at once, in another order on each rank, while the main thread makes more plans.
 * The program needs no library of FFTW's. */
#include <pthread.h>
#include <unistd.h>

#include "wave.h"

enum { THREADS = 3, RUNS = 60 };
static struct wave waves[THREADS + 1];
static fftw_plan plans[THREADS];
static int rank;

static void run(int index, fftw_plan plan) {
  fill_wave(&waves[index]);
  fftw_execute(plan);
  CHECK(has_its_peak(&waves[index]));
}

static void *repeat(void *argument) {
  int index = (int)(size_t)argument;
  for (int i = 0; i < RUNS; i++) {
    usleep((i * 7 + index * 3 + rank * 5) % 11 * 20);
    run(index, plans[index]);
  }
  return NULL;
}

int main(int argc, char **argv) {
  int level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  CHECK(level == MPI_THREAD_MULTIPLE);
  fftw_mpi_init();
  rank = rank_in(MPI_COMM_WORLD);
  /* Two of the plans have the same problem. */
  for (int i = 0; i <= THREADS; i++) waves[i] = new_wave(6 + i / 2, 8, 5 + i / 3, MPI_COMM_WORLD);
  for (int i = 0; i < THREADS; i++) plans[i] = plan_wave(&waves[i], MPI_COMM_WORLD, 0);

  /* One rank keeps a fixed order, to which the others must come round. */
  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS && rank != 1; i++) pthread_create(&threads[i], NULL, repeat, (void *)i);
  for (int i = 0; i < RUNS; i++) {
    for (int index = THREADS - 1; index >= 0 && rank == 1; index--) run(index, plans[index]);
    fftw_plan plan = plan_wave(&waves[THREADS], MPI_COMM_WORLD, 0);
    run(THREADS, plan);
    fftw_destroy_plan(plan);
  }
  for (int i = 0; i < THREADS && rank != 1; i++) pthread_join(threads[i], NULL);
  return finish();
}
