// Every part of gridloom.hpp, on MPI's ranks and on threads. The C suite tests the library behind it.
#include <mpi.h>

#include <array>
#include <gridloom.hpp>
#include <numeric>

#include "check.h"

using namespace gridloom;
using Complex = std::complex<double>;

#define THROWS(code, words, ...)                                   \
  try {                                                            \
    __VA_ARGS__;                                                   \
    EXPECT(!"an error");                                           \
  } catch (const Error &error) {                                   \
    EXPECT(error.status == code && strstr(error.what(), words));   \
  }

static_assert(!std::is_copy_constructible_v<Fft<float>> && std::is_nothrow_move_assignable_v<Fft<float>>);
static_assert(!std::is_constructible_v<Out, const std::vector<float> &>);
static_assert(dtype_of<long long>() == GRIDLOOM_INT64 && dtype_of<unsigned short>() == GRIDLOOM_UINT16);

template <class T>
static std::vector<T> numbered(const Layout &layout) {
  const gridloom_box box = layout.box();
  auto array = layout.zeros<T>();
  FOR_POINTS(p, box) array[p.place] = T(p.number);
  return array;
}

// An impulse at (1, 2) has the spectrum exp(-i (k0 + 2 k1)), for wavenumbers with a spacing of 1.
static void ffts(const Communicator &comm) {
  Fft<double> first(comm, {6, 8}, Options().set("norm", "none").set("order", {1, 0}).set("threads", 2));
  Fft<double> fft = std::move(first);
  const gridloom_box in = fft.input().box(), out = fft.output().box();
  EXPECT(in.order[0] == 1 && fft.dtype(GRIDLOOM_OUTPUT) == GRIDLOOM_COMPLEX128 && fft.in_place_len() >= out.len);
  auto u = fft.input().zeros<double>();
  auto spectrum = fft.output().zeros<Complex>();
  FOR_POINTS(p, in) u[p.place] = p.number == 10;
  fft.forward(u, spectrum);
  const auto k0 = fft.wavenumbers(0, 6), k1 = fft.wavenumbers(1, 8);
  FOR_POINTS(p, out) {
    const size_t i = p.index[0] - out.start[0], j = p.index[1] - out.start[1];
    EXPECT(std::abs(spectrum[p.place] - std::polar(1.0, -k0[i] - 2 * k1[j])) < 1e-14);
    EXPECT(fft.modes(0)[i] == ptrdiff_t(p.index[0] + 3) % 6 - 3 && fft.weights(1)[j] == (p.index[1] % 4 ? 2 : 1));
  }
  fft.backward(spectrum, {u.data(), u.size()});
  FOR_POINTS(p, in) EXPECT(std::abs(u[p.place] - 48 * (p.number == 10)) < 1e-13);
  // The field is now 48 times the impulse.
  auto started = fft.output().zeros<Complex>();
  fft.start(GRIDLOOM_FORWARD, {u}, {started});
  while (!fft.test()) continue;
  fft.finish();
  FOR_POINTS(p, out) {
    const size_t i = p.index[0] - out.start[0], j = p.index[1] - out.start[1];
    EXPECT(std::abs(started[p.place] - std::polar(48.0, -k0[i] - 2 * k1[j])) < 1e-12);
  }
  fft.start(GRIDLOOM_BACKWARD, {started}, {u});
  fft.finish();
  FOR_POINTS(p, in) EXPECT(std::abs(u[p.place] - 48 * 48 * (p.number == 10)) < 1e-11);
  EXPECT(fft.report().find("\"threads\":") != std::string::npos && !fft.describe().empty());
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "null", first.describe());
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "pigeon", Fft<float>(comm, {4}, Options().set("method", comm.rank() ? "p2p" : "pigeon")));
}

static void moves(const Communicator &comm, const std::string &path) {
  Workspace shared(true);
  Redistribute<int> transpose(comm, {5, 7}, 1, 0, Options().set("workspace", shared).set("method", std::string("p2p")));
  std::vector<char> room(shared.bytes());
  shared.lend(room.data(), room.size());
  auto columns = transpose.target().zeros<int>(), rows = numbered<int>(transpose.source());
  transpose.forward(rows, columns);
  EXPECT(columns == numbered<int>(transpose.output()) && transpose.grid() == Sizes{comm.size()});

  Layout split(comm, {5, 7}, {comm.size(), 1}), first({5, 7}, {0, 0}, {comm.rank() ? 0u : 5u, 7});
  split.set_order({1, 0});
  split.set_ghosts({1, 0}, {0, 2});
  split.set_row_padding(3);
  EXPECT(split.owner({4, 0}) == comm.size() - 1 && split.boxes(comm.size()).second[1] == 7);
  Redistribute<int> gather(comm, split, first);
  auto mine = split.zeros<int>(), all = numbered<int>(first);
  gather.start(GRIDLOOM_BACKWARD, {all}, {mine});
  while (!gather.test()) continue;
  gather.finish();
  EXPECT(mine == numbered<int>(split));

  split.save(comm, path, mine);
  EXPECT(FileHeader(comm, path).shape == Sizes{5, 7} && FileHeader(comm, path).dtype == GRIDLOOM_INT32);
  auto loaded = first.zeros<double>();
  first.load(comm, path, loaded);
  EXPECT(loaded == numbered<double>(first));
  THROWS(GRIDLOOM_ERROR_FILE, "absent", FileHeader(comm, "absent.npy"));
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "", Layout(comm, {5, 7}, comm.rank() ? Sizes{comm.size(), 1} : Sizes{}));
}

static void neighbours(const Communicator &comm) {
  const size_t rank = comm.rank(), size = comm.size(), before = (rank + size - 1) % size, after = (rank + 1) % size;
  Layout ring(comm, {size}, {size});
  ring.set_ghosts({1}, {1});
  Halo<size_t> halo(comm, ring, Options().set("periodic", true));
  std::array<size_t, 3> cells{0, rank, 0};
  halo.update(cells);
  EXPECT(cells == std::array<size_t, 3>{before, rank, after});

  GatherScatter points(comm, {5, -5});
  points.reserve<Complex>(2);
  std::vector<double> values{1, 2, 3, 4}, sums{1. * size, 2. * size, 1. * size, 2. * size};
  points.apply(values, GRIDLOOM_ADD, 2);
  EXPECT(values == sums && points.multiplicity()[0] == 2 * size && points.flags() == std::vector{false, true});
  const size_t index = 0;
  std::vector<int> value{int(rank)};
  GatherScatter(comm, 1, {{after, 1, &index}}, {{before, 1, &index}}).apply(value, GRIDLOOM_MAX);
  EXPECT(size_t(value[0]) == std::max(rank, before));

  struct Particle {
    size_t from;
    float at[3];
  };
  const auto arrived = comm.route(std::vector<Particle>{{rank, {1, 2, 3}}}, {after});
  EXPECT(arrived.size() == 1 && arrived[0].from == before && arrived[0].at[2] == 3 && comm.sum({1})[0] == size);
}

// Views of every `step`th value, each with one of the ways to tell so.
struct View {
  double *first;
  size_t len, step;
  double *data() const { return first; }
  size_t size() const { return len; }
};
struct WithFlag : View {
  bool span_is_contiguous() const { return step == 1; }
};
struct WithTwoStrides : View {
  size_t innerSize() const { return 2; }
  size_t outerSize() const { return len / 2; }
  size_t innerStride() const { return 1; }
  size_t outerStride() const { return 2 * step; }
};
struct WithStride : View {
  size_t stride() const { return step; }
};
struct WithSubscript : View {
  double &operator[](size_t index) const { return first[index * step]; }
};
struct WithIterator : View {
  struct Iterator {
    double *at;
    size_t step;
    Iterator operator+(size_t count) const { return {at + count * step, step}; }
    double &operator*() const { return *at; }
  };
  Iterator begin() const { return {first, step}; }
};

template <class Strided>
static void gaps_are_refused() {
  const auto alone = Communicator::solo();
  GatherScatter pairs(alone, {1, 1, 2, 2});
  Redistribute<double> transpose(alone, {2, 2}, 1, 0);
  std::vector<double> values{1, 2, 3, 4, 5, 6, 7, 8}, target(4);
  const Strided with_gaps{{values.data(), 4, 2}}, without{{values.data(), 4, 1}};
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "not contiguous", pairs.apply(with_gaps));
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "not contiguous", transpose.forward(with_gaps, target));
  pairs.apply(without);
  EXPECT(values == std::vector<double>{3, 3, 7, 7, 5, 6, 7, 8});
}

// Each plan is given a wave, whose square, multiple and potential are known.
static void solvers(const Communicator &comm) {
  const Fft<Complex> fft(comm, {6, 8}, Options().set("norm", "forward"));
  const gridloom_box in = fft.input().box(), out = fft.output().box();
  auto u = fft.input().zeros<Complex>(), v = u, w = u;
  FOR_POINTS(p, in) u[p.place] = std::polar(1.0, std::acos(-1) / 2 * p.index[1]);
  const auto is_multiple = [&](const std::vector<Complex> &found, double factor) {
    return std::equal(u.begin(), u.end(), found.begin(), [=](Complex a, Complex b) { return std::abs(factor * a - b) < 1e-14; });
  };
  Convolution(fft, std::vector<float>(2 * out.len, 3), 1, 2).apply_fields({u}, {v, w});
  EXPECT(is_multiple(v, 3) && is_multiple(w, 3));

  const auto scale = [factor = 5.0](const gridloom_block &block, const Complex *from, Complex *to) {
    std::transform(from, from + block.len, to, [=](Complex mode) { return factor * mode; });
  };
  Map<Complex> map(fft, GRIDLOOM_SPECTRAL, 1, 1, scale), moved = std::move(map);
  moved.apply(u, v);
  EXPECT(is_multiple(v, 5));
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "the map's type", Map<float>(fft, GRIDLOOM_SPECTRAL, 1, 1, [](auto...) {}));

  auto modes = fft.output().zeros<Complex>();
  FOR_POINTS(p, out) modes[p.place] = p.number == 1;
  Products(fft, 1, 1, {{0, 2.0, 0, 0}}).apply(modes, modes);
  FOR_POINTS(p, out) EXPECT(std::abs(modes[p.place] - 2.0 * (p.number == 2)) < 1e-14);

  Poisson<Complex> poisson(comm, {6, 8}, Options().set("layout", fft.input()).set_reals("lengths", {1, std::acos(-1)}));
  poisson.set_shift(4);
  poisson.solve(u, v);
  EXPECT(is_multiple(v, -1.0 / (16 + 4)));
}

static void suite(const Communicator &comm) {
  ffts(comm);
  solvers(comm);
  moves(comm, "on-" + std::to_string(comm.size()) + ".npy");
  neighbours(comm);
}

// A solver as programs write it: its plans are members, and its sizes are of type int.
struct Solver {
  Communicator comm;
  Layout layout;
  Pencils<> pencils;
  Halo<double> halo;
  GatherScatter sums;
  Fft<double> fft;
};

static void members_and_ints() {
  const int nx = 5, one = atoi("1"), negative = -one;
  Solver solver;
  EXPECT(!solver.comm && !solver.layout && !solver.fft);
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "the plan is null", solver.pencils.x());
  const Communicator &comm = solver.comm = Communicator::world();
  const int ranks = int(comm.size()), shape[] = {nx, 6 * one, 4};
  solver.pencils = Pencils<>(comm, shape, {one, comm.size()});
  solver.fft = Fft<double>(comm, std::vector<int>{nx, 6}, Options().set("grid", {one, ranks}));
  EXPECT(solver.fft && solver.fft.input().box().count[0] == 5 && solver.pencils.grid() == (Sizes{1, comm.size()}));
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "negative", Fft<float>(comm, {nx, negative}));
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "shape needs 3", Pencils<>(comm, std::array<int, 2>{nx, nx}));

  auto along_z = solver.pencils.z().zeros<Complex>();
  solver.pencils.transpose(GRIDLOOM_Y_TO_Z, numbered<Complex>(solver.pencils.y()), along_z);
  EXPECT(along_z == numbered<Complex>(solver.pencils.z()));

  solver.layout = Layout({ranks}, {comm.rank()}, {one});
  solver.layout.set_ghosts({one}, {one});
  solver.halo = Halo<double>(comm, solver.layout, Options().set("periodic", true));
  std::vector<double> line = {-1, double(comm.rank()), -1};
  solver.halo.update(line, Sides());
  EXPECT(line[0] == -1 && line[2] == -1);
  solver.halo.update(line, Sides().high(0));
  EXPECT(line[0] == -1 && line[2] == double((comm.rank() + 1) % comm.size()));

  solver.sums = GatherScatter(comm, {4, 4});
  std::vector<Complex> values = {1.0, Complex(0, 1)};
  EXPECT(solver.sums.apply_dot<Complex>(values, std::vector<Complex>(2, 3.0)) == Complex(3 * ranks, -3 * ranks));
  EXPECT(solver.sums.dot(values, values) == 2 * ranks * ranks);
}

static_assert(!std::is_convertible_v<int, Sides>);
static_assert(detail::is_view<std::string_view> && !detail::is_view<Complex>);

static void collectives() {
  const auto comm = Communicator::world();
  const size_t rank = comm.rank(), ranks = comm.size();
  EXPECT(comm.max(rank) == ranks - 1 && comm.min(float(rank) - 1) == -1 && comm.sum({1, 2})[1] == 2.0 * double(ranks));
  EXPECT(comm.sum(std::array<int, 2>{1, 3})[1] == 3 * int(ranks) && comm.broadcast(Sizes{rank}, ranks - 1)[0] == ranks - 1);

  Layout rows({ranks, 2}, {ranks - 1 - rank, 0}, {1, 2});
  rows.find_owners(comm);
  EXPECT(rows.owner({-1, 1}, {true, false}) == 0 && rows.coordinates(1, 1, 0.5) == (std::vector<double>{0.25, 0.75}));
  Sizes row = {7, rank}, column(rank == 0 ? ranks : 0);
  rows.gather(comm, row, column, 0, {0, 1}, {ranks, 1});
  EXPECT(rank > 0 || (column.front() == ranks - 1 && column.back() == 0));
  rows.scatter(comm, Sizes(2 * ranks, 9), row);
  EXPECT(row == (Sizes{9, 9}));

  Fft<double> fft(comm, {4, 4});
  auto spectrum = fft.output().zeros<Complex>();
  fft.forward(std::vector<double>(fft.input().box().len, 1), spectrum);
  EXPECT(fft.shell_sums(spectrum, spectrum) == (std::vector<double>{256, 0, 0, 0}));
  THROWS(GRIDLOOM_ERROR_ARGUMENT, "lengths", fft.shell_sums(spectrum, spectrum, {1.0}));
}

template <class... Plans>
constexpr bool can_be_members = ((std::is_default_constructible_v<Plans> && std::is_move_assignable_v<Plans>) && ...);
static_assert(can_be_members<Redistribute<int>, Convolution, Products, Poisson<float>, Map<double>>);

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  const auto comm = Communicator::from_mpi(MPI_COMM_WORLD);
  suite(comm);
  members_and_ints();
  collectives();
  if (Communicator::world().rank() == 0) {
    Communicator::threads(2, suite);
    suite(Communicator::solo());
    gaps_are_refused<WithFlag>();
    gaps_are_refused<WithTwoStrides>();
    gaps_are_refused<WithStride>();
    gaps_are_refused<WithSubscript>();
    gaps_are_refused<WithIterator>();
    const auto mistyped = [](const Communicator &ranks) {
      Fft<Complex> fft(ranks, {4, 4});
      fft.forward(fft.input().zeros<float>(), fft.output().zeros<Complex>());
    };
    THROWS(GRIDLOOM_ERROR_ARGUMENT, "float32", Communicator::threads(1, mistyped));
  }
  MPI_Finalize();
  puts("done");
}
