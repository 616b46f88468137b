// Multiplying real lines by a sparse matrix, before or after the Fourier transform that makes a
// cosine or sine transform.

// One row of the matrix, which has two entries.
template <class Real>
struct Sum {
  u32 indices[2];
  Real weights[2];
};

// Lines of `length` elements follow each other. Each of an element's `parts` is in a real line of
// its own.
struct Lines {
  u64 address;
  u32 length, parts;

  template <class Real>
  __device__ Real& number(u32 line, u32 index) const {
    return at<Real>(address + ((u64(line / parts) * length + index) * parts + line % parts) * sizeof(Real));
  }
};

// The kernel's argument. The matrix has a row for each element of a target line.
struct Sums {
  Lines from, to;
  u64 matrix;
  u32 lines, unused;
};

// A thread takes one row of the matrix through several lines.
template <class Real, int THREADS, int LINES>
__global__ void __launch_bounds__(THREADS) sums(const __grid_constant__ Sums task) {
  const u32 rows = task.to.length;
  const u64 items = u64(rows) * ((task.lines + LINES - 1) / LINES);
  for (u64 item = u64(blockIdx.x) * THREADS + threadIdx.x; item < items; item += u64(gridDim.x) * THREADS) {
    const u32 row = u32(item) % rows, first = u32(item) / rows * LINES;
    const Sum<Real> sum = at<const Sum<Real>>(task.matrix + row * sizeof(Sum<Real>));
    Real values[LINES] = {};
#pragma unroll
    for (u32 i = 0; i < LINES; i++)
      if (first + i < task.lines)
        values[i] = sum.weights[0] * task.from.number<const Real>(first + i, sum.indices[0]) +
                    sum.weights[1] * task.from.number<const Real>(first + i, sum.indices[1]);
#pragma unroll
    for (u32 i = 0; i < LINES; i++)
      if (first + i < task.lines) task.to.number<Real>(first + i, row) = values[i];
  }
}
