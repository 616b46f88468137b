/* A plane wave on slabs of a 3-d grid. Its transform is the number of points at one mode, and 0 at the others. */
#include "check.h"

struct wave {
  ptrdiff_t n[3], size, count[2], start[2];
  fftw_complex *data;
};

static const int MODE[3] = {1, 3, 2};

static inline struct wave new_wave(ptrdiff_t n0, ptrdiff_t n1, ptrdiff_t n2, MPI_Comm comm) {
  struct wave w = {.n = {n0, n1, n2}};
  w.size = fftw_mpi_local_size_3d_transposed(n0, n1, n2, comm, w.count, w.start, w.count + 1, w.start + 1);
  w.data = malloc(w.size * sizeof *w.data);
  return w;
}

static inline fftw_plan plan_wave(struct wave *w, MPI_Comm comm, unsigned flags) {
  return fftw_mpi_plan_dft(3, w->n, w->data, w->data, comm, FFTW_FORWARD, flags | FFTW_MPI_TRANSPOSED_OUT);
}

static inline void fill_wave(struct wave *w) {
  for (ptrdiff_t at = 0; at < w->count[0] * w->n[1] * w->n[2]; at++) {
    ptrdiff_t index[3] = {w->start[0] + at / w->n[2] / w->n[1], at / w->n[2] % w->n[1], at % w->n[2]};
    double turns = 0;
    for (int axis = 0; axis < 3; axis++) turns += (double)(MODE[axis] * index[axis]) / w->n[axis];
    w->data[at][0] = cos(2 * M_PI * turns), w->data[at][1] = sin(2 * M_PI * turns);
  }
}

static inline int has_its_peak(const struct wave *w) {
  double points = w->n[0] * w->n[1] * w->n[2];
  for (ptrdiff_t at = 0; at < w->count[1] * w->n[0] * w->n[2]; at++) {
    int is_peak = at / w->n[2] % w->n[0] == MODE[0] && w->start[1] + at / w->n[2] / w->n[0] == MODE[1] &&
                  at % w->n[2] == MODE[2];
    if (!(hypot(w->data[at][0] - is_peak * points, w->data[at][1]) < 1e-12 * points)) return 0;
  }
  return 1;
}
