/* usage: random_calls record|compare FOLDER CALLS
 *
 * Makes seeded random calls of the whole MPI interface. Run on FFTW, it records each rank's boxes and results.
 * Run on gridloom, it compares them with the record, and checks what memory the calls write. */
#include <stdint.h>

#include "check.h"

enum transform { DFT, R2C, C2R, R2R, TRANSPOSE };
/* FFTW overruns its own size with some blocks, so the arrays have room for a whole global array more. */
enum { GUARD = 64, UNTOUCHED = 12345 };

struct call {
  enum transform transform;
  int axes, sign, threads, is_in_place, is_transposed[2];
  /* Which of the functions that would serve is used. */
  int form;
  ptrdiff_t n[4], howmany, blocks[2];
  X(r2r_kind) kinds[4];
  unsigned flags;
  MPI_Comm comm;
};

static FILE *record;
static int is_recording;
static uint64_t seed = 18;

static int below(int limit) {
  seed = seed * 6364136223846793005u + 1442695040888963407u;
  return (int)(seed >> 33) % limit;
}

/* Records the bytes, or returns the recorded ones in a new array. */
static void *recorded(const void *bytes, size_t length) {
  void *theirs = memcpy(malloc(length + 1), bytes, length);
  CHECK((is_recording ? fwrite(theirs, 1, length, record) : fread(theirs, 1, length, record)) == length);
  return theirs;
}

static int is_real_dft(const struct call *c) { return c->transform == R2C || c->transform == C2R; }

/* The length of an axis among the complex numbers, or among the reals of a real-to-real problem. */
static ptrdiff_t modes(const struct call *c, int axis) {
  return is_real_dft(c) && axis == c->axes - 1 ? c->n[axis] / 2 + 1 : c->n[axis];
}

static int split_axis(const struct call *c, int side) {
  return c->transform == TRANSPOSE ? side : c->is_transposed[side];
}

static struct call random_call(MPI_Comm comms[3], int largest_size) {
  static const unsigned flags[] = {FFTW_ESTIMATE, FFTW_ESTIMATE | FFTW_UNALIGNED, FFTW_MEASURE,
                                   FFTW_ESTIMATE | FFTW_DESTROY_INPUT, FFTW_ESTIMATE | FFTW_CONSERVE_MEMORY};
  struct call c = {.transform = below(5)};
  c.comm = comms[below(3)];
  c.axes = c.transform == TRANSPOSE ? 2 : 2 + below(3);
  /* A few arrays are large enough to travel in several pieces. */
  int is_large = below(12) == 0, longest = is_large ? (int[]){500, 70, 22}[c.axes - 2] : 11;
  for (int axis = 0; axis < c.axes; axis++) {
    c.n[axis] = is_large ? longest - below(longest / 3) : 2 + below(longest);
    c.kinds[axis] = FFTW_REDFT00 + below(8);
  }
  if (c.axes > 2 && c.transform != DFT && below(8) == 0) c.n[below(2)] = 1, c.kinds[0] = c.kinds[1] = FFTW_REDFT10;
  c.sign = below(2) ? FFTW_FORWARD : FFTW_BACKWARD;
  c.threads = 1 + (below(4) == 0);
  c.is_in_place = below(2);
  c.is_transposed[0] = below(2) && c.transform != R2C;
  c.is_transposed[1] = below(2) && c.transform != C2R;
  c.form = below(4);
  c.howmany = c.form < 2 ? 1 : (ptrdiff_t[]){1, 2, 3, 9, 20}[below(is_large ? 3 : 5)];
  for (int side = 0; side < 2 && c.form == 3; side++) {
    /* All ranks draw the same numbers, whatever the size of their communicator. */
    ptrdiff_t points = modes(&c, split_axis(&c, side)), more = below(largest_size);
    ptrdiff_t block = (points + size_of(c.comm) - 1) / size_of(c.comm) + more;
    /* FFTW reports wrong boxes for a transposed block that spans its axis. */
    c.blocks[side] = block < points ? block : FFTW_MPI_DEFAULT_BLOCK;
  }
  /* FFTW's results are wrong if these blocks differ. */
  if (c.transform == C2R && !c.is_transposed[0]) c.blocks[1] = c.blocks[0];
  c.flags = flags[below(is_large || c.axes > 2 ? 2 : 5)];
  c.flags |= c.is_transposed[0] * FFTW_MPI_TRANSPOSED_IN | c.is_transposed[1] * FFTW_MPI_TRANSPOSED_OUT;
  return c;
}

/* The elements to allocate for one side, and the length of its block. */
static ptrdiff_t local_size(const struct call *c, int side, ptrdiff_t *count) {
  ptrdiff_t m[4], got[5] = {0}, *a = got + 1, *b = got + 2, *d = got + 3, *e = got + 4;
  for (int axis = 0; axis < c->axes; axis++) m[axis] = modes(c, axis);
  int form = c->form == 0 && c->axes > 3 ? 1 : c->form;
  if (split_axis(c, side) == 0)
    got[0] = form > 1       ? X(mpi_local_size_many)(c->axes, m, c->howmany, c->blocks[side], c->comm, a, b)
             : form == 1    ? X(mpi_local_size)(c->axes, m, c->comm, a, b)
             : c->axes == 2 ? X(mpi_local_size_2d)(m[0], m[1], c->comm, a, b)
                            : X(mpi_local_size_3d)(m[0], m[1], m[2], c->comm, a, b);
  else
    got[0] = form > 1 ? X(mpi_local_size_many_transposed)(c->axes, m, c->howmany, 0, c->blocks[side], c->comm, a, b, d, e)
             : form == 1    ? X(mpi_local_size_transposed)(c->axes, m, c->comm, a, b, d, e)
             : c->axes == 2 ? X(mpi_local_size_2d_transposed)(m[0], m[1], c->comm, a, b, d, e)
                            : X(mpi_local_size_3d_transposed)(m[0], m[1], m[2], c->comm, a, b, d, e);
  ptrdiff_t *theirs = recorded(got, sizeof got);
  CHECK(memcmp(got + 1, theirs + 1, 4 * sizeof *got) == 0);
  CHECK(got[0] == theirs[0] || getenv("WITHOUT_FFTW"));
  free(theirs);
  *count = split_axis(c, side) ? *d : *a;
  return got[0];
}

static X(plan) plan(const struct call *c, void *in, void *out) {
  const ptrdiff_t *n = c->n, h = c->howmany, b = c->blocks[0], t = c->blocks[1];
  const X(r2r_kind) *k = c->kinds;
  int d = c->axes, form = c->form > 1 ? 0 : c->form == 1 || d > 3 ? 1 : d;
  MPI_Comm comm = c->comm;
  unsigned flags = c->flags;
#define ANY_FORM(name, ...)                                                                    \
  (form == 0   ? X(mpi_plan_many_##name)(d, n, h, b, t, in, out, comm, __VA_ARGS__)            \
   : form == 1 ? X(mpi_plan_##name)(d, n, in, out, comm, __VA_ARGS__)                          \
   : form == 2 ? X(mpi_plan_##name##_2d)(n[0], n[1], in, out, comm, __VA_ARGS__)               \
               : X(mpi_plan_##name##_3d)(n[0], n[1], n[2], in, out, comm, __VA_ARGS__))
  switch (c->transform) {
    case DFT: return ANY_FORM(dft, c->sign, flags);
    case R2C: return ANY_FORM(dft_r2c, flags);
    case C2R: return ANY_FORM(dft_c2r, flags);
    case R2R:
      return form == 0   ? X(mpi_plan_many_r2r)(d, n, h, b, t, in, out, comm, k, flags)
             : form == 1 ? X(mpi_plan_r2r)(d, n, in, out, comm, k, flags)
             : form == 2 ? X(mpi_plan_r2r_2d)(n[0], n[1], in, out, comm, k[0], k[1], flags)
                         : X(mpi_plan_r2r_3d)(n[0], n[1], n[2], in, out, comm, k[0], k[1], k[2], flags);
    default:
      return form == 0 ? X(mpi_plan_many_transpose)(n[0], n[1], h, b, t, in, out, comm, flags)
                       : X(mpi_plan_transpose)(n[0], n[1], in, out, comm, flags);
  }
}

/* FFTW's manual forbids the serial functions on an MPI plan, but programs use them. */
static void execute_on(const struct call *c, X(plan) p, void *in, void *out, int as_serial) {
  switch (c->transform) {
    case DFT: (as_serial ? X(execute_dft) : X(mpi_execute_dft))(p, in, out); break;
    case R2C: (as_serial ? X(execute_dft_r2c) : X(mpi_execute_dft_r2c))(p, in, out); break;
    case C2R: (as_serial ? X(execute_dft_c2r) : X(mpi_execute_dft_c2r))(p, in, out); break;
    default: (as_serial ? X(execute_r2r) : X(mpi_execute_r2r))(p, in, out);
  }
}

static int is_untouched(const real *values, ptrdiff_t from, ptrdiff_t to) {
  while (from < to && values[from] == UNTOUCHED) from++;
  return from == to;
}

static void compare(const struct call *c, real *values, ptrdiff_t length) {
  ptrdiff_t row = 2 * modes(c, c->axes - 1) * c->howmany, defined = c->n[c->axes - 1] * c->howmany;
  for (ptrdiff_t i = 0; i < length && c->transform == C2R; i++) values[i] = i % row < defined ? values[i] : 0;
  real *theirs = recorded(values, length * sizeof *values);
  double sums[2] = {0, 0};
  for (ptrdiff_t i = 0; i < length; i++) sums[0] += pow(values[i] - theirs[i], 2), sums[1] += pow(theirs[i], 2);
  MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, c->comm);
  CHECK(sums[1] > 0 && sqrt(sums[0]) <= (c->transform == TRANSPOSE ? 0 : TOLERANCE) * sqrt(sums[1]));
  free(theirs);
}

static void try_call(const struct call *c) {
  ptrdiff_t parts = c->transform == R2R || c->transform == TRANSPOSE ? 1 : 2, whole = parts * c->howmany;
  ptrdiff_t allowed = 0, used[2];
  for (int axis = 0; axis < c->axes; axis++) whole *= modes(c, axis);
  for (int side = 0; side < 2; side++) {
    ptrdiff_t count, size = parts * local_size(c, side, &count);
    allowed = size > allowed ? size : allowed;
    used[side] = whole / modes(c, split_axis(c, side)) * count;
    CHECK(used[side] <= size);
  }
  /* The planner gets the first pair of arrays, and a run on new arrays the second. */
  ptrdiff_t length = (2 * GUARD + allowed + whole + 15) / 16 * 16;
  real *all = X(malloc)(4 * length * sizeof *all), *arrays[4];
  for (ptrdiff_t i = 0; i < 4 * length; i++) all[i] = UNTOUCHED;
  for (int i = 0; i < 4; i++) arrays[i] = all + (c->is_in_place ? i / 2 * 2 : i) * length + GUARD;

  X(plan_with_nthreads)(c->threads);
  X(plan) p = plan(c, arrays[0], arrays[1]);
  CHECK(p != NULL);
  CHECK(is_recording || is_untouched(all, 0, 4 * length));
  int way = below(3);
  real *in = arrays[way ? 2 : 0], *out = arrays[way ? 3 : 1], *kept = malloc(allowed * sizeof *kept);
  for (ptrdiff_t i = 0; i < used[0]; i++) in[i] = (real)sin((i * i % 1009 + 7 * rank_in(c->comm)) * 0.7 + 1);
  memcpy(kept, in, allowed * sizeof *in);
  if (way)
    execute_on(c, p, in, out, way == 2 && !is_recording);
  else
    X(execute)(p);
  X(destroy_plan)(p);

  if (!is_recording) {
    CHECK(c->is_in_place || memcmp(kept, in, allowed * sizeof *in) == 0);
    CHECK(is_untouched(in, -GUARD, 0) && is_untouched(in, allowed, length - GUARD));
    CHECK(is_untouched(out, -GUARD, 0) && is_untouched(out, allowed, length - GUARD));
    CHECK(is_untouched(all, way ? 0 : 2 * length, way ? 2 * length : 4 * length));
  }
  compare(c, out, used[1]);
  X(free)(all);
  free(kept);
}

int main(int argc, char **argv) {
  int level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  CHECK(argc == 4 && X(init_threads)());
  X(mpi_init)();
  int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
  char path[4096];
  snprintf(path, sizeof path, "%s/%d", argv[2], rank);
  is_recording = strcmp(argv[1], "record") == 0;
  record = fopen(path, is_recording ? "wb" : "rb");
  CHECK(record != NULL);

  MPI_Comm comms[3] = {MPI_COMM_WORLD};
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comms[1]);
  MPI_Comm_split(MPI_COMM_WORLD, rank == 1, rank, &comms[2]);
  for (int number = 0; number < atoi(argv[3]); number++) {
    struct call c = random_call(comms, size);
    snprintf(doing, sizeof doing,
             "in call %d: transform %d of %td %td %td %td, howmany %td, blocks %td %td, flags %#x, in place %d",
             number, c.transform, c.n[0], c.n[1], c.n[2], c.n[3], c.howmany, c.blocks[0], c.blocks[1], c.flags,
             c.is_in_place);
    try_call(&c);
  }
  CHECK(fclose(record) == 0);
  X(mpi_cleanup)();
  return finish();
}
