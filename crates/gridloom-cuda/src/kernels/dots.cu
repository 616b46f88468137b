// A dot product over the entries that a mask counts. Each task leaves one partial sum, which the host adds
// up, so there are no atomics and every run has the same bits.

// The kernel's argument. `counted` has a byte for each entry, and `sums` two doubles for each task.
struct Dots {
  u64 a, b, counted, sums, entries;
  u32 components, tasks;
};

// A value has PARTS reals. Neighbouring threads take neighbouring entries.
template <class Real, int PARTS, int THREADS>
__global__ void __launch_bounds__(THREADS) dot(const __grid_constant__ Dots dots) {
  __shared__ double sums[2][THREADS];
  const u32 thread = threadIdx.x;
  for (u32 task = blockIdx.x; task < dots.tasks; task += gridDim.x) {
    double real = 0, imaginary = 0;
    for (u64 entry = u64(task) * THREADS + thread; entry < dots.entries; entry += u64(dots.tasks) * THREADS) {
      if (!at<const unsigned char>(dots.counted + entry)) continue;
      for (u32 component = 0; component < dots.components; component++) {
        const u64 first = (entry * dots.components + component) * PARTS * sizeof(Real);
        const double a = at<const Real>(dots.a + first), b = at<const Real>(dots.b + first);
        real += a * b;
        if (PARTS == 1) continue;
        const u64 second = first + sizeof(Real);
        const double a_imaginary = at<const Real>(dots.a + second), b_imaginary = at<const Real>(dots.b + second);
        real += a_imaginary * b_imaginary;
        imaginary += a * b_imaginary - a_imaginary * b;
      }
    }
    sums[0][thread] = real;
    sums[1][thread] = imaginary;
    for (u32 half = THREADS / 2; half > 0; half /= 2) {
      __syncthreads();
      if (thread < half)
        for (u32 part = 0; part < 2; part++) sums[part][thread] += sums[part][thread + half];
    }
    if (thread == 0)
      for (u32 part = 0; part < 2; part++) at<double>(dots.sums + (2ull * task + part) * sizeof(double)) = sums[part][0];
    __syncthreads();
  }
}
