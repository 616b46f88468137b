/* Transforms of a whole array as their defining sums, unnormalized as in FFTW's manual. */

#define FOURIER ((dtfft_r2r_kind_t)0)

static inline double complex sample(size_t at, bool is_complex) {
  return sin(0.7 * at * at + 1) + (is_complex ? I * cos(1.3 * at) : 0);
}

/* What point j of n adds to mode k. */
static inline double complex weight(dtfft_r2r_kind_t kind, int n, int j, int k) {
  const double pi = acos(-1);
  switch (kind) {
    case DTFFT_DCT_1: return (j == 0 || j == n - 1 ? 1 : 2) * cos(pi * j * k / (n - 1));
    case DTFFT_DCT_2: return 2 * cos(pi * (j + 0.5) * k / n);
    case DTFFT_DCT_3: return (j == 0 ? 1 : 2) * cos(pi * j * (k + 0.5) / n);
    case DTFFT_DCT_4: return 2 * cos(pi * (j + 0.5) * (k + 0.5) / n);
    case DTFFT_DST_1: return 2 * sin(pi * (j + 1) * (k + 1) / (n + 1));
    case DTFFT_DST_2: return 2 * sin(pi * (j + 0.5) * (k + 1) / n);
    case DTFFT_DST_3: return (j == n - 1 ? 1 : 2) * sin(pi * (j + 1) * (k + 0.5) / n);
    case DTFFT_DST_4: return 2 * sin(pi * (j + 0.5) * (k + 0.5) / n);
  }
  return cexp(-2 * pi * I * j * k / n);
}

/* By how much a round trip multiplies. */
static inline double period(dtfft_r2r_kind_t kind, int n) {
  return kind == FOURIER ? n : 2 * (n + (kind == DTFFT_DST_1) - (kind == DTFFT_DCT_1));
}

/* The transform of the samples, for the caller to free. */
static inline double complex* spectrum_of(int ndims, const int32_t* dims,
                                          const dtfft_r2r_kind_t* kinds, bool is_complex) {
  const size_t points = dims[0] * dims[1] * (ndims == 3 ? dims[2] : 1);
  double complex* values = malloc(points * sizeof *values);
  for (size_t at = 0; at < points; at++) values[at] = sample(at, is_complex);
  for (int axis = 0, stride = 1; axis < ndims; stride *= dims[axis++]) {
    double complex* sums = calloc(points, sizeof *sums);
    for (size_t at = 0; at < points; at++) {
      const int n = dims[axis], k = at / stride % n;
      for (int j = 0; j < n; j++)
        sums[at] += weight(kinds[axis], n, j, k) * values[at + (j - k) * stride];
    }
    free(values);
    values = sums;
  }
  return values;
}
