// A gather-scatter's reductions, from a table of indices. A row combines the entries that it reads, then that result with
// what has arrived, and writes the total. No row writes what another uses, so there are no
// atomics, and one thread takes a row in its order, so the bits are the host's.

enum Operator : u32 { ADD, MUL, MIN, MAX };
enum List : u32 { READS, ARRIVALS, WRITES };

// Rows of one shape. With no writes, a row writes the entries that it reads.
struct Run {
  // Where the run begins in each `List` of indices.
  u64 starts[3];
  // How many indices one row has in each `List`, and the number of rows.
  u32 lengths[3], rows;
  // How many arrivals come before the row's own result.
  u32 arrivals_before;
  // The message that the arrivals lie in, and the message that the rows write to.
  u32 source, target, unused;
};

// The kernel's argument. `table` has the addresses of the arrays, of the received messages (sources)
// and of the sent ones (targets). Rows write to the
// arrays unless there are targets. A record of a message has the parts of all arrays.
struct Folds {
  u64 indices[3], runs, block_starts, blocks;
  u32 arrays, sources, targets, parts, operation;
  // A number that, unless it is zero, is written at the start of each target.
  u32 stamp;
  Table table;
};

template <class T, class Bits>
__device__ T from_bits(Bits bits) {
  T value;
  memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T, class Bits, Bits INFINITE>
struct Real {
  using Value = T;

  __device__ static T identity(u32 operation) {
    const T infinity = from_bits<T>(INFINITE);
    return operation == ADD ? 0 : operation == MUL ? 1 : operation == MIN ? infinity : -infinity;
  }

  __device__ static T combine(T a, T b, u32 operation) {
    if (operation == ADD) return a + b;
    if (operation == MUL) return a * b;
    // Zeros of both signs are equal, and differ in one bit.
    const Bits x = from_bits<Bits>(a), y = from_bits<Bits>(b);
    if (a == b) return from_bits<T>(operation == MIN ? x | y : x & y);
    return (operation == MIN ? b < a : b > a) || b != b ? b : a;
  }

  // Replaces any NaN with the one that the host uses: the bits of infinity and the quiet bit.
  __device__ static T canonical(T value) {
    return value == value ? value : from_bits<T>(INFINITE | INFINITE >> 1);
  }
};

template <class T, class Bits>
struct Integer {
  using Value = T;

  __device__ static T identity(u32 operation) {
    const T most = ~Bits(0) >> 1;
    return operation == ADD ? 0 : operation == MUL ? 1 : operation == MIN ? most : ~most;
  }

  __device__ static T combine(T a, T b, u32 operation) {
    if (operation == ADD) return Bits(a) + Bits(b);
    if (operation == MUL) return Bits(a) * Bits(b);
    return (operation == MIN ? b < a : b > a) ? b : a;
  }

  __device__ static T canonical(T value) { return value; }
};

using F32 = Real<float, u32, 0x7f800000u>;
using F64 = Real<double, u64, 0x7ff0000000000000ull>;
using I32 = Integer<int, u32>;
using I64 = Integer<long long, u64>;

// The entries that one row names in one `List`, narrowed to one part (such as the real part) of each.
template <class T>
struct Members {
  u64 indices, first, step;
  u32 count;

  __device__ T& operator[](u32 member) const {
    return at<T>(first + at<const u32>(indices + member * 4ull) * step);
  }
};

// Rows are short, so unrolling their loops would only cost registers.
template <class Number>
__device__ void fold_row(const Folds& folds, const Run& run, u32 row, u32 array, u32 part) {
  using T = typename Number::Value;
  const Table& addresses = folds.table;
  const u64 entry = folds.parts * sizeof(T), record = entry * folds.arrays;
  const auto members = [&](u32 list, u64 first, u64 step) {
    const u64 start = run.starts[list] + u64(row) * run.lengths[list];
    return Members<T>{folds.indices[list] + 4 * start, first + part * sizeof(T), step, run.lengths[list]};
  };
  const auto in_message = [&](u32 list, u32 message) {
    return members(list, addresses[folds.arrays + message] + array * entry, record);
  };
  const Members<T> reads = members(READS, addresses[array], entry);
  const u32 operation = folds.operation, arriving = run.lengths[ARRIVALS];

  T total = reads.count > 0 ? reads[0] : Number::identity(operation);
#pragma unroll 1
  for (u32 i = 1; i < reads.count; i++) total = Number::combine(total, reads[i], operation);
  if (arriving > 0) {
    const Members<T> arrivals = in_message(ARRIVALS, run.source);
    const u32 arrivals_before = reads.count > 0 ? run.arrivals_before : arriving;
    if (arrivals_before > 0) {
      T before = arrivals[0];
#pragma unroll 1
      for (u32 i = 1; i < arrivals_before; i++)
        before = Number::combine(before, arrivals[i], operation);
      total = reads.count > 0 ? Number::combine(before, total, operation) : before;
    }
#pragma unroll 1
    for (u32 i = arrivals_before; i < arriving; i++)
      total = Number::combine(total, arrivals[i], operation);
  }
  if (reads.count + arriving > 1) total = Number::canonical(total);

  const Members<T> writes = run.lengths[WRITES] == 0 ? reads
                            : folds.targets > 0      ? in_message(WRITES, folds.sources + run.target)
                                                     : members(WRITES, addresses[array], entry);
#pragma unroll 1
  for (u32 i = 0; i < writes.count; i++) writes[i] = total;
}

// Neighbouring threads take the parts of one row, which lie side by side.
template <class Number, int THREADS>
__global__ void __launch_bounds__(THREADS, 4) fold(const __grid_constant__ Folds folds) {
  if (blockIdx.x == 0 && folds.stamp != 0)
    for (u32 target = threadIdx.x; target < folds.targets; target += THREADS)
      at<u32>(folds.table[folds.arrays + folds.sources + target]) = folds.stamp;
  for (u64 block = blockIdx.x; block < folds.blocks; block += gridDim.x) {
    const u64 first = at<const u64>(folds.block_starts + 8 * block);
    const u64 end = at<const u64>(folds.block_starts + 8 * (block + 1));
    u32 item = threadIdx.x;
    for (u64 index = first; index < end; index++) {
      const Run run = at<const Run>(folds.runs + index * sizeof(Run));
      const u32 items = run.rows * folds.parts;
      for (; item < items; item += THREADS)
        for (u32 array = 0; array < folds.arrays; array++)
          fold_row<Number>(folds, run, item / folds.parts, array, item % folds.parts);
      item -= items;
    }
  }
}
