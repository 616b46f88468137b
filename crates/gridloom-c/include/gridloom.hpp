// gridloom for C++17: gridloom.h with owners and exceptions. That header says what each call does.
#ifndef GRIDLOOM_HPP
#define GRIDLOOM_HPP

#include <gridloom.h>

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <iterator>
#include <memory>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace gridloom {

using Sizes = std::vector<size_t>;

struct Error : std::runtime_error {
  int status;
  Error(int code, const char *message) : std::runtime_error(message), status(code) {}
};

inline void check(int status) {
  if (status != GRIDLOOM_OK) throw Error(status, gridloom_error_message());
}

template <class T>
constexpr int dtype_of() {
  static_assert(std::is_trivially_copyable_v<T>, "elements travel as bytes");
  constexpr int wider = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
  constexpr int signed_types[] = {GRIDLOOM_INT8, GRIDLOOM_INT16, GRIDLOOM_INT32, GRIDLOOM_INT64};
  if (std::is_same_v<T, float>) return GRIDLOOM_FLOAT32;
  if (std::is_same_v<T, double>) return GRIDLOOM_FLOAT64;
  if (std::is_same_v<T, std::complex<float>>) return GRIDLOOM_COMPLEX64;
  if (std::is_same_v<T, std::complex<double>>) return GRIDLOOM_COMPLEX128;
  if (!std::is_integral_v<T> || sizeof(T) > 8) return GRIDLOOM_RECORD(sizeof(T));
  return std::is_signed_v<T> ? signed_types[wider] : GRIDLOOM_UINT8 + wider;
}

namespace detail {
// Each overload is one way in which a container with data() and size() can tell that it has gaps.
template <int N>
struct Priority : Priority<N - 1> {};
template <>
struct Priority<0> {};

// As Kokkos's views do.
template <class C>
auto is_contiguous(C &values, Priority<5>) -> decltype(bool(values.span_is_contiguous())) {
  return values.span_is_contiguous();
}
// As Eigen's blocks and maps do.
template <class C>
auto is_contiguous(C &values, Priority<4>) -> decltype(values.outerStride() == values.innerSize()) {
  return (values.innerSize() == 1 || values.innerStride() == 1) &&
         (values.outerSize() == 1 || values.outerStride() == values.innerSize());
}
// By the address of the last element, which is not read.
template <class C>
auto is_contiguous(C &values, Priority<3>) -> decltype(std::addressof(*(values.begin() + 1)) == values.data()) {
  return std::addressof(*(values.begin() + (values.size() - 1))) == values.data() + (values.size() - 1);
}
template <class C>
auto is_contiguous(C &values, Priority<2>) -> decltype(std::addressof(values[0]) == values.data()) {
  return std::addressof(values[values.size() - 1]) == values.data() + (values.size() - 1);
}
// A view of one dimension with a step. This comes last, since a dense grid may call its row pitch so.
template <class C>
auto is_contiguous(C &values, Priority<1>) -> decltype(bool(values.stride() == 1)) {
  return values.stride() == 1;
}
template <class C>
bool is_contiguous(C &, Priority<0>) { return true; }

// A container with gaps gets no address, so that the library refuses it on all ranks.
template <class C>
auto contiguous_data(C &values) {
  return values.size() < 2 || is_contiguous(values, Priority<5>()) ? values.data() : nullptr;
}
}  // namespace detail

// An array to read: a vector, a span or the like, or {pointer, length}, which may be on a GPU.
struct In : gridloom_array {
  template <class T>
  In(const T *first, size_t length) : gridloom_array{first, length, dtype_of<T>()} {}
  template <class C, class = decltype(std::declval<const C &>().data())>
  In(const C &values) : In(detail::contiguous_data(values), values.size()) {}
};

// The same, to write.
struct Out : In {
  template <class T, class = std::enable_if_t<!std::is_const_v<T>>>
  Out(T *first, size_t length) : In(first, length) {}
  template <class C, class T = std::remove_pointer_t<decltype(std::declval<C &>().data())>,
            class = std::enable_if_t<!std::is_const_v<T>>>
  Out(C &&values) : Out(detail::contiguous_data(values), values.size()) {}
};

// Owns a handle. It can be moved, and not copied.
template <class Handle>
class Owner {
 public:
  Handle get() const { return handle_.get(); }

 protected:
  explicit Owner(Handle handle) { handle_.reset(handle); }

  template <class... Parameters, class... Arguments>
  Owner(int (*make)(Parameters...), Arguments... arguments) {
    Handle made = nullptr;
    check(make(arguments..., &made));
    handle_.reset(made);
  }

  template <class Result, class... Parameters, class... Arguments>
  Result ask(int (*function)(Parameters...), Arguments... arguments) const {
    Result result{};
    check(function(get(), arguments..., &result));
    return result;
  }

  template <class T, class... Parameters, class... Arguments>
  std::vector<T> list(size_t len, int (*function)(Parameters...), Arguments... arguments) const {
    const auto values = std::make_unique<T[]>(len);
    check(function(get(), arguments..., len, values.get()));
    return std::vector<T>(values.get(), values.get() + len);
  }

 private:
  std::unique_ptr<std::remove_pointer_t<Handle>, int (*)(void *)> handle_{nullptr, gridloom_destroy};
};

namespace detail {
// A list of the wrong length becomes an impossible one, so that the library refuses it on all ranks.
inline Sizes of_length(const Sizes &list, size_t len) { return list.size() == len ? list : Sizes(len, SIZE_MAX); }
}  // namespace detail

struct Communicator : Owner<gridloom_comm> {
  static Communicator world() { return Communicator(gridloom_comm_world); }
  static Communicator solo() { return Communicator(gridloom_comm_solo); }
  template <class MpiComm>
  static Communicator from_mpi(MpiComm comm) { return Communicator(gridloom_comm_from_handle, (uintptr_t)comm); }

  // Calls body(comm) on each thread, and then throws the first exception that any of them threw.
  template <class Body>
  static void threads(size_t ranks, Body body) {
    std::exception_ptr failure;
    std::once_flag first;
    auto rank = [&](gridloom_comm comm) {
      try {
        body(Communicator(comm));
      } catch (...) {
        std::call_once(first, [&] { failure = std::current_exception(); });
      }
    };
    using Rank = decltype(rank);
    check(gridloom_comm_threads(ranks, [](gridloom_comm comm, void *it) { (*static_cast<Rank *>(it))(comm); }, &rank));
    if (failure) std::rethrow_exception(failure);
  }

  size_t rank() const { return ask<size_t>(gridloom_comm_rank); }
  size_t size() const { return ask<size_t>(gridloom_comm_size); }
  std::vector<double> sum(std::vector<double> values) const {
    check(gridloom_comm_sum(get(), values.data(), values.size()));
    return values;
  }

  template <class T>
  std::vector<T> route(const std::vector<T> &records, const Sizes &ranks) const {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= alignof(std::max_align_t));
    void *arrived = nullptr;
    const size_t *targets = ranks.size() == records.size() ? ranks.data() : nullptr;
    const size_t given = std::max(records.size(), ranks.size());
    const auto count = ask<size_t>(gridloom_route, records.data(), given, sizeof(T), targets, &arrived);
    const std::unique_ptr<T, void (*)(void *)> owned(static_cast<T *>(arrived), std::free);
    return std::vector<T>(owned.get(), owned.get() + count);
  }

 private:
  template <class... Arguments>
  explicit Communicator(Arguments... arguments) : Owner(arguments...) {}
};

struct FileHeader {
  Sizes shape = Sizes(GRIDLOOM_MAX_AXES);
  int dtype = GRIDLOOM_ANY;
  FileHeader(const Communicator &comm, const std::string &path) {
    size_t axes = 0;
    check(gridloom_file_header(comm.get(), path.c_str(), &axes, shape.data(), &dtype));
    shape.resize(axes);
  }
};

struct Layout : Owner<gridloom_layout> {
  Layout(const Sizes &shape, const Sizes &start, const Sizes &count)
      : Owner(gridloom_layout_create, shape.size(), shape.data(), detail::of_length(start, shape.size()).data(),
              detail::of_length(count, shape.size()).data()) {}
  Layout(const Communicator &comm, const Sizes &shape, const Sizes &grid)
      : Owner(gridloom_layout_split, comm.get(), shape.size(), shape.data(), detail::of_length(grid, shape.size()).data()) {}
  Layout(gridloom_plan plan, int side) : Owner(gridloom_plan_layout, plan, side) {}

  void set_order(const Sizes &order) { check(gridloom_layout_set_order(get(), order.size(), order.data())); }
  void set_ghosts(const Sizes &low, const Sizes &high) {
    check(gridloom_layout_set_ghosts(get(), low.size(), low.data(), detail::of_length(high, low.size()).data()));
  }
  void set_row_padding(size_t elements) { check(gridloom_layout_set_row_padding(get(), elements)); }

  gridloom_box box() const { return ask<gridloom_box>(gridloom_layout_box); }
  // The starts and the counts of all ranks in turn.
  std::pair<Sizes, Sizes> boxes(size_t ranks) const {
    Sizes starts(ranks * box().axes), counts(starts);
    check(gridloom_layout_boxes(get(), starts.size(), starts.data(), counts.data()));
    return {starts, counts};
  }
  size_t owner(const Sizes &index) const { return ask<size_t>(gridloom_layout_owner, index.size(), index.data()); }
  template <class T>
  std::vector<T> zeros(size_t fields = 1) const { return std::vector<T>(fields * box().len); }

  void save(const Communicator &comm, const std::string &path, In array) const {
    check(gridloom_save(comm.get(), path.c_str(), get(), &array));
  }
  void load(const Communicator &comm, const std::string &path, Out array) const {
    check(gridloom_load(comm.get(), path.c_str(), get(), &array));
  }
};

struct Workspace : Owner<gridloom_workspace> {
  explicit Workspace(bool is_borrowing = false) : Owner(gridloom_workspace_create, int(is_borrowing)) {}
  size_t bytes() const { return ask<size_t>(gridloom_workspace_bytes); }
  void lend(void *memory, size_t size) { check(gridloom_workspace_lend(get(), memory, size)); }
};

struct Options : Owner<gridloom_options> {
  Options() : Owner(gridloom_options_create) {}
  Options &set(const char *name, const char *text) { return done(gridloom_options_set(get(), name, text)); }
  Options &set(const char *name, const std::string &text) { return set(name, text.c_str()); }
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Options &set(const char *name, T number) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(17);
    text << +number;
    return set(name, text.str());
  }
  Options &set(const char *name, void *pointer) { return done(gridloom_options_set_pointer(get(), name, pointer)); }
  Options &set(const char *name, std::initializer_list<size_t> values) { return set(name, Sizes(values)); }
  Options &set(const char *name, const Sizes &values) {
    return done(gridloom_options_set_sizes(get(), name, values.size(), values.data()));
  }
  Options &set(const char *name, const Layout &it) { return done(gridloom_options_set_layout(get(), name, it.get())); }
  Options &set(const char *name, const Workspace &it) { return done(gridloom_options_set_workspace(get(), name, it.get())); }

 private:
  Options &done(int status) { return check(status), *this; }
};

struct Plan : Owner<gridloom_plan> {
  Layout input() const { return {get(), GRIDLOOM_INPUT}; }
  Layout output() const { return {get(), GRIDLOOM_OUTPUT}; }
  int dtype(int side) const { return ask<int>(gridloom_plan_dtype, side); }
  size_t workspace_bytes() const { return ask<size_t>(gridloom_plan_workspace_bytes); }
  std::string describe() const { return ask<const char *>(gridloom_plan_describe); }
  std::string report() const { return ask<const char *>(gridloom_plan_report); }
  void on_stream(void *stream) { check(gridloom_on_stream(get(), stream)); }
  void after_event(void *event) { check(gridloom_after_event(get(), event)); }

  // Any action, on separate arrays.
  void run(int action, const std::vector<In> &from, const std::vector<Out> &to, size_t components = 1) {
    call(gridloom_run, action, from, to, components);
  }
  void start(int action, const std::vector<In> &from, const std::vector<Out> &to, size_t components = 1) {
    call(gridloom_start, action, from, to, components);
  }
  bool test() const { return ask<bool>(gridloom_test); }
  void finish() { check(gridloom_finish(get())); }

 protected:
  using Owner::Owner;
  void once(int action, const In *from, const Out &to, size_t components = 1) {
    check(gridloom_run(get(), action, components, 1, from, &to));
  }

 private:
  void call(decltype(gridloom_run) *how, int action, const std::vector<In> &from, const std::vector<Out> &to, size_t components) {
    const std::vector<gridloom_array> sources(from.begin(), from.end()), targets(to.begin(), to.end());
    check(how(get(), action, components, to.size(), from.size() == to.size() ? sources.data() : nullptr, targets.data()));
  }
};

template <class T>
struct Fft : Plan {
  Fft(const Communicator &comm, const Sizes &shape, const Options &options = {})
      : Plan(gridloom_plan_fft, comm.get(), shape.size(), shape.data(), dtype_of<T>(), options.get()) {}
  void forward(In field, Out spectrum) { once(GRIDLOOM_FORWARD, &field, spectrum); }
  void backward(In spectrum, Out field) { once(GRIDLOOM_BACKWARD, &spectrum, field); }
  size_t in_place_len() const { return ask<size_t>(gridloom_fft_in_place_len); }
  std::vector<ptrdiff_t> modes(size_t axis) const { return list<ptrdiff_t>(along(axis), gridloom_fft_modes, axis); }
  std::vector<double> weights(size_t axis) const { return list<double>(along(axis), gridloom_fft_weights, axis); }
  std::vector<double> wavenumbers(size_t axis, double length = 6.283185307179586) const {
    return list<double>(along(axis), gridloom_fft_wavenumbers, axis, length);
  }

 private:
  size_t along(size_t axis) const { return axis < GRIDLOOM_MAX_AXES ? output().box().count[axis] : 0; }
};

template <class T>
struct Redistribute : Plan {
  Redistribute(const Communicator &comm, const Layout &source, const Layout &target, const Options &options = {})
      : Plan(gridloom_plan_redistribute, comm.get(), source.get(), target.get(), dtype_of<T>(), options.get()) {}
  // A transpose between pencils.
  Redistribute(const Communicator &comm, const Sizes &shape, size_t from, size_t to, const Options &options = {})
      : Plan(gridloom_plan_transpose, comm.get(), shape.size(), shape.data(), from, to, dtype_of<T>(), options.get()) {}
  Layout source() const { return input(); }
  Layout target() const { return output(); }
  void forward(In source, Out target) { once(GRIDLOOM_FORWARD, &source, target); }
  void backward(In target, Out source) { once(GRIDLOOM_BACKWARD, &target, source); }
  Sizes grid() const { return list<size_t>(input().box().axes - 1, gridloom_transpose_grid); }
};

template <class T>
struct Halo : Plan {
  Halo(const Communicator &comm, const Layout &layout, const Options &options = {})
      : Plan(gridloom_plan_halo, comm.get(), layout.get(), dtype_of<T>(), options.get()) {}
  void update(Out array) { once(GRIDLOOM_UPDATE, nullptr, array); }
  void accumulate(Out array) { once(GRIDLOOM_ACCUMULATE, nullptr, array); }
};

struct GatherScatter : Plan {
  using Lists = std::vector<gridloom_list>;
  GatherScatter(const Communicator &comm, const std::vector<int64_t> &ids, const Options &options = {})
      : Plan(gridloom_plan_gather_scatter, comm.get(), ids.size(), ids.data(), options.get()) {}
  GatherScatter(const Communicator &comm, size_t len, const Lists &sends, const Lists &receives, const Options &options = {})
      : Plan(gridloom_plan_from_lists, comm.get(), len, sends.size(), sends.data(), receives.size(), receives.data(), options.get()) {}
  void apply(Out values, int action = GRIDLOOM_ADD, size_t components = 1) { once(action, nullptr, values, components); }
  size_t len() const { return ask<size_t>(gridloom_gather_scatter_len); }
  std::vector<bool> flags() const { return list<bool>(len(), gridloom_gather_scatter_flags); }
  Sizes multiplicity() const { return list<size_t>(len(), gridloom_gather_scatter_multiplicity); }
  template <class T>
  void reserve(size_t components) { check(gridloom_gather_scatter_reserve(get(), dtype_of<T>(), components)); }
};

}  // namespace gridloom
#endif
