// Explicit steps of the heat equation on a periodic square, with the inner rows computed while the ghosts
// travel. Each step multiplies a sine wave by a known factor, which the result is compared with.
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <gridloom.hpp>

int main(int argc, char **argv) try {
  const size_t n = 48, steps = 100;
  const double h = 2 * std::acos(-1) / n, rate = 0.2;
  MPI_Init(&argc, &argv);
  const auto comm = gridloom::Communicator::from_mpi(MPI_COMM_WORLD);
  gridloom::Layout layout(comm, {n, n}, {comm.size(), 1});
  layout.set_ghosts({1, 1}, {1, 1});
  gridloom::Halo<double> halo(comm, layout, gridloom::Options().set("periodic", true).set("corners", false));

  const gridloom_box box = layout.box();
  const size_t rows = box.count[0], row = box.strides[0];
  const auto place = [&](size_t i, size_t j) { return (i + 1) * row + j + 1; };
  const auto wave = [&](size_t i, size_t j) { return std::sin(h * (box.start[0] + i)) * std::sin(h * j); };
  auto u = layout.zeros<double>(), next = u;
  for (size_t i = 0; i < rows; i++)
    for (size_t j = 0; j < n; j++) u[place(i, j)] = wave(i, j);

  // Of the points next to a ghost, or of all others.
  const auto advance = [&](bool is_edge) {
    for (size_t i = 0; i < rows; i++)
      for (size_t j = 0, p = place(i, 0); j < n; j++, p++)
        if (is_edge == (i == 0 || i == rows - 1 || j == 0 || j == n - 1))
          next[p] = u[p] + rate * (u[p - row] + u[p + row] + u[p - 1] + u[p + 1] - 4 * u[p]);
  };
  for (size_t step = 0; step < steps; step++) {
    halo.start(GRIDLOOM_UPDATE, {}, {u});
    advance(false);
    halo.finish();
    advance(true);
    u.swap(next);
  }

  const double decay = std::pow(1 - 8 * rate * std::pow(std::sin(h / 2), 2), steps);
  double squares = 0;
  for (size_t i = 0; i < rows; i++)
    for (size_t j = 0; j < n; j++) squares += std::pow(u[place(i, j)] - decay * wave(i, j), 2);
  const double error = std::sqrt(comm.sum({squares})[0]) / n;
  if (comm.rank() == 0) std::printf("root mean square error: %.1e\n", error);
  MPI_Finalize();
  return error < 1e-13 ? 0 : 1;
} catch (const gridloom::Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
