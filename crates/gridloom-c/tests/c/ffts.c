/* FFTs against the sums that define them. */
#include <complex.h>
#include <math.h>

#include "suite.h"

#define PI 3.14159265358979323846

enum arrays { STACKED, SEPARATE, IN_PLACE };

typedef struct {
  size_t shape[3];
  int dtype, spectrum;
  /* A letter for each axis: fft, none, cosine of type 2, sine of type 1. */
  const char *kinds;
  size_t fields;
  enum arrays arrays;
  double scale;
  gridloom_options options;
} trial;

static size_t bytes_of(int dtype) { return dtype == GRIDLOOM_FLOAT32 ? 4 : dtype == GRIDLOOM_COMPLEX128 ? 16 : 8; }

static double complex get(int dtype, const void *data, size_t i) {
  if (dtype == GRIDLOOM_FLOAT32) return ((const float *)data)[i];
  if (dtype == GRIDLOOM_FLOAT64) return ((const double *)data)[i];
  return dtype == GRIDLOOM_COMPLEX64 ? ((const float complex *)data)[i] : ((const double complex *)data)[i];
}

static void put(int dtype, void *data, size_t i, double complex value) {
  if (dtype == GRIDLOOM_FLOAT32) ((float *)data)[i] = value;
  if (dtype == GRIDLOOM_FLOAT64) ((double *)data)[i] = value;
  if (dtype == GRIDLOOM_COMPLEX64) ((float complex *)data)[i] = value;
  if (dtype == GRIDLOOM_COMPLEX128) ((double complex *)data)[i] = value;
}

static double complex sample(const trial *t, size_t field, size_t number) {
  bool is_real = t->dtype == GRIDLOOM_FLOAT32 || t->dtype == GRIDLOOM_FLOAT64;
  return sin(number * number + field + 1.0) + (is_real ? 0 : I * cos(3.0 * number));
}

static double complex kernel(char kind, double n, double j, double k) {
  if (kind == 'f') return cexp(-2 * PI * I * j * k / n);
  if (kind == 'c') return 2 * cos(PI * k * (2 * j + 1) / (2 * n));
  return kind == 's' ? 2 * sin(PI * (k + 1) * (j + 1) / (n + 1)) : j == k;
}

/* Sums one mode by its definition. `whole` is the field's box, which padding makes larger than the trial's shape. */
static double complex defined(const trial *t, const gridloom_box *whole, size_t field, const size_t *index) {
  double complex sum = 0, factors[3][16];
  for (int a = 0; a < 3; a++) {
    bool is_negative = t->kinds[a] == 'f' && index[a] > t->shape[a] / 2;
    double mode = index[a] - (is_negative ? (double)t->shape[a] : 0);
    for (size_t j = 0; j < whole->shape[a]; j++) factors[a][j] = kernel(t->kinds[a], whole->shape[a], j, mode);
  }
  FOR_POINTS(p, *whole) {
    sum += sample(t, field, p.number) * factors[0][p.index[0]] * factors[1][p.index[1]] * factors[2][p.index[2]];
  }
  return sum * t->scale;
}

/* Runs the plan at once, or else by a start, tests and a finish. */
static void transform(gridloom_plan plan, bool is_started, int action, size_t count, const gridloom_array *from,
                      const gridloom_array *to) {
  OK((is_started ? gridloom_start : gridloom_run)(plan, action, 1, count, from, to));
  if (!is_started) return;
  REFUSED("in flight", gridloom_run(plan, action, 1, count, from, to));
  /* A backward start is finished without any test. */
  for (bool is_done = action == GRIDLOOM_BACKWARD; !is_done;) OK(gridloom_test(plan, &is_done));
  OK(gridloom_finish(plan));
}

static void check(group all, trial t) {
  gridloom_plan plan;
  gridloom_box box[2];
  gridloom_array arrays[2][3];
  char *data[2];
  int dtypes[2];
  size_t apart[2], room, count = t.arrays == SEPARATE ? t.fields : 1;
  OK(gridloom_plan_fft(all.comm, 3, t.shape, t.dtype, t.options, &plan));
  OK(gridloom_fft_in_place_len(plan, &room));
  for (int side = 0; side < 2; side++) {
    OK(gridloom_plan_box(plan, side, &box[side]));
    OK(gridloom_plan_dtype(plan, side, &dtypes[side]));
    size_t bytes = bytes_of(dtypes[side]);
    apart[side] = t.arrays == IN_PLACE ? room * bytes_of(t.spectrum) / bytes : box[side].len;
    data[side] = apart[side] ? calloc(t.fields * apart[side], bytes) : NULL;
    if (t.arrays == IN_PLACE && side == 1) free(data[1]), data[1] = data[0];
    for (size_t i = 0; i < count; i++) {
      const char *first = data[side] ? data[side] + i * apart[side] * bytes : NULL;
      arrays[side][i] = (gridloom_array){first, apart[side] * t.fields / count, dtypes[side]};
    }
  }
  EXPECT(dtypes[0] == t.dtype && dtypes[1] == t.spectrum);
  gridloom_box whole = box[0];
  for (int a = 0; a < 3; a++) whole.start[a] = 0, whole.count[a] = whole.shape[a];
  bool is_padded = memcmp(whole.shape, t.shape, sizeof t.shape) != 0;
  double tolerance = t.spectrum == GRIDLOOM_COMPLEX64 ? 1e-4 : 1e-12, modes = 0;

  for (size_t f = 0; f < t.fields; f++) {
    FOR_POINTS(p, box[0]) put(t.dtype, data[0], f * apart[0] + p.place, sample(&t, f, p.number));
  }
  /* Truncation loses part of the field, so each way back is checked by going forward again. */
  for (int trip = 0; trip < 3; trip++) {
    const bool is_started = trip == 1;
    if (data[0] != data[1] && data[1]) memset(data[1], 0, t.fields * apart[1] * bytes_of(t.spectrum));
    transform(plan, is_started, GRIDLOOM_FORWARD, count, arrays[0], arrays[1]);
    for (size_t f = 0; f < t.fields; f++) FOR_POINTS(p, box[1]) {
      EXPECT(cabs(get(t.spectrum, data[1], f * apart[1] + p.place) - defined(&t, &whole, f, p.index)) < tolerance);
      modes++;
    }
    if (data[0] != data[1] && data[0]) memset(data[0], 0, t.fields * apart[0] * bytes_of(t.dtype));
    transform(plan, is_started, GRIDLOOM_BACKWARD, count, arrays[1], arrays[0]);
    for (size_t f = 0; f < t.fields && !is_padded; f++) FOR_POINTS(p, box[0]) {
      EXPECT(cabs(get(t.dtype, data[0], f * apart[0] + p.place) - sample(&t, f, p.number)) < tolerance);
    }
  }
  OK(gridloom_comm_sum(all.comm, &modes, 1));
  EXPECT(modes == 3 * t.fields * box[1].shape[0] * box[1].shape[1] * box[1].shape[2]);
  if (data[0] != data[1]) free(data[1]);
  free(data[0]);
  OK(gridloom_destroy(plan));
  OK(gridloom_destroy(t.options));
}

static void layouts_and_modes(group all) {
  gridloom_options options = OPTIONS("order", "2,0,1", "whole_axes", "0", "kinds", "fft,dct2,fft");
  gridloom_plan plan;
  gridloom_box in, out;
  OK(gridloom_options_set_sizes(options, "grid", 3, SIZES(1, all.size, 1)));
  OK(gridloom_plan_fft(all.comm, 3, SIZES(4, 5, 6), GRIDLOOM_FLOAT64, options, &plan));
  OK(gridloom_plan_box(plan, GRIDLOOM_INPUT, &in));
  OK(gridloom_plan_box(plan, GRIDLOOM_OUTPUT, &out));
  EXPECT(in.count[0] == 4 && in.count[2] == 6 && !memcmp(in.order, SIZES(2, 0, 1), 3 * sizeof(size_t)));
  EXPECT(out.count[0] == 4 && out.shape[2] == 4);
  const ptrdiff_t expected[3][5] = {{0, 1, -2, -1}, {0, 1, 2, 3, 4}, {0, 1, 2, 3}};
  for (size_t a = 0; a < 3; a++) {
    ptrdiff_t modes[5];
    double numbers[5], weights[5];
    OK(gridloom_fft_modes(plan, a, out.count[a], modes));
    OK(gridloom_fft_wavenumbers(plan, a, 3, out.count[a], numbers));
    OK(gridloom_fft_weights(plan, a, out.count[a], weights));
    for (size_t i = 0; i < out.count[a]; i++) {
      EXPECT(modes[i] == expected[a][out.start[a] + i]);
      EXPECT(fabs(numbers[i] - (a == 1 ? PI : 2 * PI) * modes[i] / 3) < 1e-14);
      EXPECT(weights[i] == (a == 2 && modes[i] % 3 ? 2 : 1));
    }
  }
}

void ffts(group all) {
  enum { F32 = GRIDLOOM_FLOAT32, F64 = GRIDLOOM_FLOAT64, C64 = GRIDLOOM_COMPLEX64, C128 = GRIDLOOM_COMPLEX128 };
  gridloom_options own = OPTIONS("norm", "ortho"), common = OPTIONS(
      "device", "cpu", "method", "p2p", "schedule", "pairwise", "permutation", "packing", "effort", "measure",
      "engine", "rustfft", "allowed_engines", "rustfft", "allowed_methods", "p2p,alltoall", "threads", "2",
      "max_message_bytes", "4096", "ranks_per_node", "2", "cuda_aware_mpi", "0", "persistent_requests", "1",
      "time_stages", "1", "tuning_seconds", "0.01", "compression", "lossless");
  gridloom_layout layout;
  OK(gridloom_layout_split(all.comm, 3, SIZES(3, 4, 5), SIZES(1, 1, all.size), &layout));
  OK(gridloom_layout_set_ghosts(layout, 3, SIZES(1, 0, 2), SIZES(0, 1, 1)));
  OK(gridloom_options_set_layout(own, "input", layout));
  OK(gridloom_layout_set_order(layout, 3, SIZES(1, 2, 0)));
  OK(gridloom_options_set_layout(own, "output", layout));
  OK(gridloom_destroy(layout));
  const trial trials[] = {
      {{5, 4, 7}, F64, C128, "fff", 1, STACKED, 1, NULL},
      {{5, 4, 6}, F32, C64, "fff", 1, IN_PLACE, 1, OPTIONS("pad_rows", "1")},
      {{5, 4, 3}, C128, C128, "fff", 1, STACKED, 1, common},
      {{3, 4, 5}, C64, C64, "fff", 1, STACKED, 1 / sqrt(60), own},
      {{5, 4, 3}, F64, C128, "fcn", 2, STACKED, 1, OPTIONS("kinds", "fft,dct2,none", "batch", "3")},
      {{5, 4, 3}, F64, F64, "ssc", 3, SEPARATE, 1, OPTIONS("kinds", "dst1, dst1, dct2", "batch", "3")},
      {{4, 3, 5}, F64, C128, "fff", 2, IN_PLACE, 1, OPTIONS("batch", "2", "output", "input")},
      {{3, 5, 3}, F64, C128, "fff", 1, STACKED, 1 / 175.0, OPTIONS("padded", "5,7,5", "norm", "forward")},
      /* Some ranks hold nothing. */
      {{1, 2, 2}, F64, C128, "fff", 2, STACKED, 1, OPTIONS("batch", "2")},
      {{2, 1, 3}, F64, C128, "fff", 2, IN_PLACE, 1, OPTIONS("batch", "2")},
      {{2, 1, 1}, C128, C128, "ccc", 2, SEPARATE, 1, OPTIONS("batch", "2", "kinds", "dct2")},
  };
  for (size_t i = 0; i < COUNT(trials); i++) check(all, trials[i]);
  layouts_and_modes(all);
}
