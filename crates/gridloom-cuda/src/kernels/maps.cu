// The maps between two transforms, on dense arrays. The host's versions in gridloom-kernels explain
// the arithmetic.

// A real number if it has one part, and a complex one if it has two.
template <class Real, int PARTS>
struct alignas(PARTS * sizeof(Real)) Value {
  Real part[PARTS];

  template <class Other>
  __device__ Value<Other, PARTS> as() const {
    Value<Other, PARTS> other;
    for (int p = 0; p < PARTS; p++) other.part[p] = Other(part[p]);
    return other;
  }
  __device__ Value operator+(Value other) const {
    for (int p = 0; p < PARTS; p++) other.part[p] += part[p];
    return other;
  }
  __device__ Value operator*(Real factor) const {
    Value product = *this;
    for (int p = 0; p < PARTS; p++) product.part[p] *= factor;
    return product;
  }
  template <int OTHER_PARTS>
  __device__ Value operator*(Value<Real, OTHER_PARTS> factor) const {
    Value product = *this * factor.part[0];
    if constexpr (OTHER_PARTS == 2) {
      product.part[0] -= part[1] * factor.part[1];
      product.part[1] += part[0] * factor.part[1];
    }
    return product;
  }
};

// The argument of every kernel here.
struct Task {
  // The first input and the first output. Fields lie `field_stride` elements apart.
  u64 from, to, field_stride, points, inputs, outputs;
  // The factors, the terms, or the eigenvalues of each axis in turn.
  u64 table;
  // The points along each axis, fastest first.
  u64 axes, count[8];
  double shift, singular_bound;
  // A stretched axis's cells, the stride between them, their widths followed by the couplings, and room
  // for a double at each point.
  u64 cells, cell_stride, volumes, scratch;

  template <class V>
  __device__ V& input(u64 field, u64 point) const {
    return at<V>(from + (field * field_stride + point) * sizeof(V));
  }
  template <class V>
  __device__ V& output(u64 field, u64 point) const {
    return at<V>(to + (field * field_stride + point) * sizeof(V));
  }
  // The shift plus the eigenvalues of a point.
  __device__ double sum_at(u64 point) const {
    double sum = shift;
    u64 first = 0;
    for (u32 axis = 0; axis < axes; axis++) {
      sum += at<const double>(table + (first + point % count[axis]) * sizeof(double));
      first += count[axis];
      point /= count[axis];
    }
    return sum;
  }
};

#define FOR_EACH(item, items) \
  for (u64 item = u64(blockIdx.x) * THREADS + threadIdx.x; item < (items); item += u64(gridDim.x) * THREADS)

template <class Real, int PARTS, int FACTOR_PARTS, int THREADS>
__global__ void __launch_bounds__(THREADS) multiply(const __grid_constant__ Task task) {
  using V = Value<Real, PARTS>;
  using Factor = Value<Real, FACTOR_PARTS>;
  FOR_EACH(point, task.points) {
    u64 entry = task.table + point * sizeof(Factor);
    for (u64 row = 0; row < task.outputs; row++) {
      V sum = {};
      for (u64 column = 0; column < task.inputs; column++, entry += task.points * sizeof(Factor))
        sum = sum + task.input<V>(column, point) * at<Factor>(entry);
      task.output<V>(row, point) = sum;
    }
  }
}

// The terms are sorted by their output, and a last one belongs to none.
struct Term {
  double coefficient[2];
  u64 fields[2], output;
};

template <class Real, int PARTS, int THREADS>
__global__ void __launch_bounds__(THREADS) products(const __grid_constant__ Task task) {
  using V = Value<Real, PARTS>;
  FOR_EACH(point, task.points) {
    u64 next = task.table;
    for (u64 row = 0; row < task.outputs; row++) {
      V sum = {};
      for (; at<const Term>(next).output == row; next += sizeof(Term)) {
        const Term term = at<const Term>(next);
        V coefficient;
        for (int p = 0; p < PARTS; p++) coefficient.part[p] = Real(term.coefficient[p]);
        sum = sum + coefficient * task.input<V>(term.fields[0], point) * task.input<V>(term.fields[1], point);
      }
      task.output<V>(row, point) = sum;
    }
  }
}

template <class Real, int PARTS, int THREADS>
__global__ void __launch_bounds__(THREADS) divide(const __grid_constant__ Task task) {
  using V = Value<Real, PARTS>;
  FOR_EACH(point, task.points) {
    const double sum = task.sum_at(point);
    const double factor = -task.singular_bound <= sum && sum <= task.singular_bound ? 0 : -1 / sum;
    task.output<V>(0, point) = (task.input<V>(0, point).template as<double>() * factor).template as<Real>();
  }
}

// A thread solves one line, in the output. Asking for only one block on a multiprocessor keeps it from spilling.
template <class Real, int PARTS, int THREADS>
__global__ void __launch_bounds__(THREADS, 1) solve_lines(const __grid_constant__ Task task) {
  using V = Value<Real, PARTS>;
  using Wide = Value<double, PARTS>;
  const u64 cells = task.cells, stride = task.cell_stride;
  const auto width = [&](u64 cell) { return at<const double>(task.volumes + cell * sizeof(double)); };
  const auto coupling = [&](u64 face) { return width(cells + face); };
  FOR_EACH(line, task.points / cells) {
    const u64 first = line / stride * stride * cells + line % stride;
    const auto get = [&](u64 cell) { return task.output<V>(0, first + cell * stride).template as<double>(); };
    const auto put = [&](u64 cell, Wide value) { task.output<V>(0, first + cell * stride) = value.template as<Real>(); };
    const auto inverse = [&](u64 cell) -> double& { return at<double>(task.scratch + (first + cell * stride) * sizeof(double)); };
    const auto remove_mean = [&] {
      Wide integral = {};
      double length = 0;
      for (u64 cell = 0; cell < cells; cell++) integral = integral + get(cell) * width(cell), length += width(cell);
      for (u64 cell = 0; cell < cells; cell++) put(cell, get(cell) + integral * (-1 / length));
    };
    const double sum = task.sum_at(first);
    const bool is_singular = sum == 0 && coupling(0) == 0 && coupling(cells) == 0;
    if (is_singular) remove_mean();

    double share = 1;
    Wide value = {};
    for (u64 cell = 0; cell < cells; cell++) {
      const double excess = width(cell) * sum + coupling(cell) * share, pivot = excess + coupling(cell + 1);
      const double reciprocal = inverse(cell) = pivot == 0 ? 0 : 1 / pivot;
      share = excess * reciprocal;
      put(cell, value = (value * coupling(cell) + get(cell) * -width(cell)) * reciprocal);
    }
    for (u64 cell = cells - 1; cell > 0; cell--)
      put(cell - 1, value = get(cell - 1) + value * (coupling(cell) * inverse(cell - 1)));
    if (is_singular) remove_mean();
  }
}
