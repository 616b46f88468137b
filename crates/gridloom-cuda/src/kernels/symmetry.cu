// Makes half spectra Hermitian, as those of real arrays are. NumPy ignores the part of a spectrum that
// is not, but what cuFFT makes of that part is undefined.

// Spectra of `rows` by `columns` lines follow each other. A line has `length` points, of which
// the first is its own mirror image, and so is the last if `planes` is 2.
struct Spectra {
  u64 address, count, rows, columns, length, planes;
};

template <class Real, int THREADS>
__global__ void __launch_bounds__(THREADS) symmetrize(const __grid_constant__ Spectra spectra) {
  const u64 lines = spectra.rows * spectra.columns, points = spectra.count * lines * spectra.planes;
  const u64 first = u64(blockIdx.x) * THREADS + threadIdx.x;
  for (u64 point = first; point < points; point += u64(gridDim.x) * THREADS) {
    const u64 line = point / spectra.planes, own = line % lines;
    const u64 row = (spectra.rows - own / spectra.columns) % spectra.rows;
    const u64 mirror = row * spectra.columns + (spectra.columns - own % spectra.columns) % spectra.columns;
    if (mirror < own) continue;
    const auto address = [&](u64 index) {
      const u64 offset = index * spectra.length + point % spectra.planes * (spectra.length - 1);
      return spectra.address + offset * 2 * sizeof(Real);
    };
    const u64 a = address(line), b = address(line - own + mirror), part = sizeof(Real);
    const Real real = at<Real>(a) / 2 + at<Real>(b) / 2;
    const Real imaginary = a == b ? 0 : at<Real>(a + part) / 2 - at<Real>(b + part) / 2;
    at<Real>(a) = at<Real>(b) = real;
    at<Real>(b + part) = -imaginary;
    at<Real>(a + part) = imaginary;
  }
}
