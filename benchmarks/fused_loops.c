/* The loops that a program has in place of a fused plan, for the contenders of fused_job.py and dot_job.py. */
#include <stddef.h>

#ifdef __x86_64__
#define VECTORIZED __attribute__((optimize("O3"), target_clones("default", "avx2")))
#else
#define VECTORIZED __attribute__((optimize("O3")))
#endif

VECTORIZED void multiply_by_real(double *restrict modes, const double *restrict factors, size_t count) {
  for (size_t i = 0; i < count; i++) modes[2 * i] *= factors[i], modes[2 * i + 1] *= factors[i];
}

VECTORIZED void multiply_by_complex(double *restrict modes, const double *restrict factors, size_t count) {
  for (size_t i = 0; i < 2 * count; i += 2) {
    const double re = modes[i], im = modes[i + 1];
    modes[i] = re * factors[i] - im * factors[i + 1];
    modes[i + 1] = re * factors[i + 1] + im * factors[i];
  }
}

/* Replaces the first three of six fields by their cross product with the last three. */
VECTORIZED void cross(double *restrict u, const double *restrict w, size_t n) {
#pragma GCC ivdep
  for (size_t i = 0; i < n; i++) {
    const double x = u[i], y = u[n + i], z = u[2 * n + i];
    u[i] = y * w[2 * n + i] - z * w[n + i];
    u[n + i] = z * w[i] - x * w[2 * n + i];
    u[2 * n + i] = x * w[n + i] - y * w[i];
  }
}

VECTORIZED double weighted_dot(const double *a, const double *b, const double *weights, size_t count) {
  double sums[16] = {0}, sum = 0;
  size_t i = 0;
  for (; i + 16 <= count; i += 16)
    for (size_t lane = 0; lane < 16; lane++) sums[lane] += a[i + lane] * b[i + lane] * weights[i + lane];
  for (; i < count; i++) sum += a[i] * b[i] * weights[i];
  for (size_t lane = 0; lane < 16; lane++) sum += sums[lane];
  return sum;
}
