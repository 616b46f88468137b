/// @file
/// gridloom for C++17: the calls of gridloom.h, as objects that own their handles and throw on failure.
/// A collective call must be made by all ranks of its communicator, in the same order.
#ifndef GRIDLOOM_HPP
#define GRIDLOOM_HPP

#include <gridloom.h>

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <functional>
#include <initializer_list>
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

/// Calls return shapes, indices and process grids as lists of this type, with the slowest axis first.
using Sizes = std::vector<size_t>;

namespace detail {
// A whole number of any type. A negative one becomes too large a size, which the library refuses on all ranks.
struct Size {
  template <class T, class = std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>>>
  Size(T number) : value(static_cast<size_t>(number)) {}
  operator size_t() const { return value; }
  size_t value;
};
template <class C>
using IfIntegers = std::enable_if_t<std::is_integral_v<std::decay_t<decltype(*std::begin(std::declval<const C &>()))>>>;
}  // namespace detail

/// Calls take such lists as this type, which is made from whole numbers of any type, such as int.
struct Shape : Sizes {
  Shape() = default;
  /// Takes a list in braces, as in {nx, ny, nz}.
  Shape(std::initializer_list<detail::Size> list) : Sizes(list.begin(), list.end()) {}
  /// Takes a vector, an array or any other container.
  template <class C, class = detail::IfIntegers<C>>
  Shape(const C &list) : Sizes(std::begin(list), std::end(list)) {}
};

/// Every failure throws this exception, whose what() names the cause.
struct Error : std::runtime_error {
  /// The status is one of the GRIDLOOM_ERROR_* constants of gridloom.h.
  int status;
  /// Makes an exception from a status and its message.
  Error(int code, const char *message) : std::runtime_error(message), status(code) {}
};

/// Throws an Error unless a C function has returned GRIDLOOM_OK.
inline void check(int status) {
  if (status != GRIDLOOM_OK) throw Error(status, gridloom_error_message());
}

/// Returns the dtype of T, which is a record's for any type that is not a number.
template <class T>
constexpr int dtype_of() {
  static_assert(std::is_trivially_copyable_v<T>, "elements travel as bytes");
  constexpr int log2_bytes = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
  constexpr int signed_types[] = {GRIDLOOM_INT8, GRIDLOOM_INT16, GRIDLOOM_INT32, GRIDLOOM_INT64};
  if (std::is_same_v<T, float>) return GRIDLOOM_FLOAT32;
  if (std::is_same_v<T, double>) return GRIDLOOM_FLOAT64;
  if (std::is_same_v<T, std::complex<float>>) return GRIDLOOM_COMPLEX64;
  if (std::is_same_v<T, std::complex<double>>) return GRIDLOOM_COMPLEX128;
  if (!std::is_integral_v<T> || sizeof(T) > 8) return GRIDLOOM_RECORD(sizeof(T));
  return std::is_signed_v<T> ? signed_types[log2_bytes] : GRIDLOOM_UINT8 + log2_bytes;
}

namespace detail {
// Each overload is one way in which a container with data() and size() can tell that it has gaps.
template <int N>
struct Priority : Priority<N - 1> {};
template <>
struct Priority<0> {};

// Kokkos's views say so themselves.
template <class C>
auto is_contiguous(C &values, Priority<5>) -> decltype(bool(values.span_is_contiguous())) {
  return values.span_is_contiguous();
}
// Eigen's blocks and maps show their strides.
template <class C>
auto is_contiguous(C &values, Priority<4>) -> decltype(values.outerStride() == values.innerSize()) {
  return (values.innerSize() == 1 || values.innerStride() == 1) &&
         (values.outerSize() == 1 || values.outerStride() == values.innerSize());
}
// Iterators or operator[] give the address of the last element, which is not read.
template <class C>
auto is_contiguous(C &values, Priority<3>) -> decltype(std::addressof(*(values.begin() + 1)) == values.data()) {
  return std::addressof(*(values.begin() + (values.size() - 1))) == values.data() + (values.size() - 1);
}
template <class C>
auto is_contiguous(C &values, Priority<2>) -> decltype(std::addressof(values[0]) == values.data()) {
  return std::addressof(values[values.size() - 1]) == values.data() + (values.size() - 1);
}
// A view of one dimension shows its stride. This comes last, since a dense grid may call its row pitch a stride.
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

/// This type describes an array that a call reads. Its element type and its length are checked against the plan's.
struct In : gridloom_array {
  /// Describes `length` elements from `first`, which may be on a GPU.
  template <class T>
  In(const T *first, size_t length) : gridloom_array{first, length, dtype_of<T>()} {}
  /// Describes a vector, a span or any other container with data() and size(). A view with gaps is refused.
  template <class C, class = decltype(std::declval<const C &>().data())>
  In(const C &values) : In(detail::contiguous_data(values), values.size()) {}
};

/// This type describes an array that a call writes. Its element type and its length are checked against the plan's.
struct Out : In {
  /// Describes `length` writable elements from `first`, which may be on a GPU.
  template <class T, class = std::enable_if_t<!std::is_const_v<T>>>
  Out(T *first, size_t length) : In(first, length) {}
  /// Describes a container with data() and size() whose elements are not const.
  template <class C, class T = std::remove_pointer_t<decltype(std::declval<C &>().data())>,
            class = std::enable_if_t<!std::is_const_v<T>>>
  Out(C &&values) : Out(detail::contiguous_data(values), values.size()) {}
};

/// This base class owns a handle of gridloom.h, and destroys it. An owner can be moved, but not copied. A
/// communicator, a layout or a plan that is default-constructed is empty, and throws on use until one is assigned to it.
template <class Handle>
class Owner {
 public:
  /// Returns the handle for use with the C functions. The object still owns it.
  Handle get() const { return handle_.get(); }
  /// Tells whether the object has a handle.
  explicit operator bool() const { return get() != nullptr; }

 protected:
  Owner() = default;
  explicit Owner(Handle handle) { handle_.reset(handle); }

  // Calls a C function whose last parameter receives the new handle.
  template <class... Parameters, class... Arguments>
  Owner(int (*make)(Parameters...), Arguments... arguments) {
    Handle made = nullptr;
    check(make(arguments..., &made));
    handle_.reset(made);
  }

  // Calls a C function on the handle, and returns what it writes to its last parameter.
  template <class Result, class... Parameters, class... Arguments>
  Result query(int (*function)(Parameters...), Arguments... arguments) const {
    Result result{};
    check(function(get(), arguments..., &result));
    return result;
  }

  // Calls a C function on the handle, and returns the `len` values that it writes.
  template <class T, class... Parameters, class... Arguments>
  std::vector<T> query_list(size_t len, int (*function)(Parameters...), Arguments... arguments) const {
    const auto values = std::make_unique<T[]>(len);
    check(function(get(), arguments..., len, values.get()));
    return std::vector<T>(values.get(), values.get() + len);
  }

 private:
  std::unique_ptr<std::remove_pointer_t<Handle>, int (*)(void *)> handle_{nullptr, gridloom_destroy};
};

namespace detail {
// A view's bytes are an address, which means nothing on another rank.
template <class T, class = void>
constexpr bool is_view = false;
template <class T>
constexpr bool is_view<T, std::void_t<decltype(std::declval<T &>().data())>> = true;

// A list of the wrong length becomes an impossible one, so that the library refuses it on all ranks.
inline Sizes of_length(const Sizes &list, size_t len) { return list.size() == len ? list : Sizes(len, SIZE_MAX); }
}  // namespace detail

/// A communicator is a group of ranks that work together.
struct Communicator : Owner<gridloom_comm> {
  Communicator() {}
  /// Returns MPI's world under a launcher, and otherwise this process alone. The call is collective.
  static Communicator world() { return Communicator(gridloom_comm_world); }
  /// Returns a communicator of this process alone.
  static Communicator solo() { return Communicator(gridloom_comm_solo); }
  /// Makes a communicator from an MPI_Comm of whichever MPI the program links. The call is collective.
  template <class MpiComm>
  static Communicator from_mpi(MpiComm comm) { return Communicator(gridloom_comm_from_handle, (uintptr_t)comm); }

  /// Calls body(comm) on `ranks` threads that act as ranks, and then throws the first exception that any of them
  /// threw.
  template <class Body>
  static void threads(size_t ranks, Body body) {
    std::exception_ptr failure;
    std::once_flag first;
    auto rank = [&](gridloom_comm comm) {
      try {
        body(Communicator(Adopted{comm}));
      } catch (...) {
        std::call_once(first, [&] { failure = std::current_exception(); });
      }
    };
    using Rank = decltype(rank);
    check(gridloom_comm_threads(ranks, [](gridloom_comm comm, void *run) { (*static_cast<Rank *>(run))(comm); }, &rank));
    if (failure) std::rethrow_exception(failure);
  }

  /// Returns this rank's number, counted from 0.
  size_t rank() const { return query<size_t>(gridloom_comm_rank); }
  /// Returns the number of ranks.
  size_t size() const { return query<size_t>(gridloom_comm_size); }
  /// Returns the sum over the ranks of a number, or of each number in a vector. The call is collective.
  template <class V = std::vector<double>>
  [[nodiscard]] V sum(V values) const { return reduced(GRIDLOOM_ADD, std::move(values)); }
  /// Returns the minimum over the ranks of a number, or of each number in a vector. The call is collective.
  template <class V = std::vector<double>>
  [[nodiscard]] V min(V values) const { return reduced(GRIDLOOM_MIN, std::move(values)); }
  /// Returns the maximum over the ranks of a number, or of each number in a vector. The call is collective.
  template <class V = std::vector<double>>
  [[nodiscard]] V max(V values) const { return reduced(GRIDLOOM_MAX, std::move(values)); }
  /// Returns the value of the rank `root`, or its vector, whose length all ranks must have. The call is collective.
  template <class V>
  [[nodiscard]] V broadcast(V values, size_t root = 0) const {
    const Out array = as_array(values);
    check(gridloom_comm_broadcast(get(), &array, root));
    return values;
  }

  /// Sends each record to the rank that `ranks` names for it, and returns the records that came to this rank,
  /// ordered by sender. The call is collective.
  template <class T>
  std::vector<T> route(const std::vector<T> &records, const Shape &ranks) const {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= alignof(std::max_align_t));
    void *arrived = nullptr;
    const size_t *targets = ranks.size() == records.size() ? ranks.data() : nullptr;
    const size_t len = std::max(records.size(), ranks.size());
    const auto count = query<size_t>(gridloom_route, records.data(), len, sizeof(T), targets, &arrived);
    const std::unique_ptr<T, void (*)(void *)> owned(static_cast<T *>(arrived), std::free);
    return std::vector<T>(owned.get(), owned.get() + count);
  }

 private:
  template <class T>
  static Out as_array(T &value) {
    static_assert(!std::is_pointer_v<T> && !detail::is_view<T>, "pass a number, a struct, a std::vector or a std::array");
    return {&value, 1};
  }
  template <class T>
  static Out as_array(std::vector<T> &values) { return values; }
  template <class T, size_t N>
  static Out as_array(std::array<T, N> &values) { return values; }
  template <class V>
  V reduced(int action, V values) const {
    const Out array = as_array(values);
    check(gridloom_comm_reduce(get(), action, &array));
    return values;
  }
  explicit Communicator(int (*make)(gridloom_comm *)) : Owner(make) {}
  Communicator(int (*make)(uintptr_t, gridloom_comm *), uintptr_t comm) : Owner(make, comm) {}
  struct Adopted {
    gridloom_comm comm;
  };
  explicit Communicator(Adopted adopted) : Owner(adopted.comm) {}
};

/// This struct holds the shape and the dtype of a .npy file.
struct FileHeader {
  /// The file's array has these lengths.
  Sizes shape = Sizes(GRIDLOOM_MAX_AXES);
  /// The file's elements have this dtype.
  int dtype = GRIDLOOM_ANY;
  /// Reads the header of the file at `path`. The call is collective.
  FileHeader(const Communicator &comm, const std::string &path) {
    size_t axes = 0;
    check(gridloom_file_header(comm.get(), path.c_str(), &axes, shape.data(), &dtype));
    shape.resize(axes);
  }
};

/// A layout says which box of a global array this rank owns, and how that box lies in memory.
struct Layout : Owner<gridloom_layout> {
  Layout() {}
  /// Makes the layout in which this rank owns `count` points from the index `start`, in C order and without ghosts.
  Layout(const Shape &shape, const Shape &start, const Shape &count)
      : Owner(gridloom_layout_create, shape.size(), shape.data(), detail::of_length(start, shape.size()).data(),
              detail::of_length(count, shape.size()).data()) {}
  /// Makes this rank's layout when `grid[a]` ranks divide axis a of `shape` evenly. The call is collective.
  Layout(const Communicator &comm, const Shape &shape, const Shape &grid)
      : Owner(gridloom_layout_split, comm.get(), shape.size(), shape.data(), detail::of_length(grid, shape.size()).data()) {}
  /// Copies the layout on one side of a plan, such as GRIDLOOM_INPUT.
  Layout(gridloom_plan plan, int side) : Owner(gridloom_plan_layout, plan, side) {}

  /// Sets the order in which the axes lie in memory, from slowest to fastest.
  void set_order(const Shape &order) { check(gridloom_layout_set_order(get(), order.size(), order.data())); }
  /// Sets how many layers of ghosts lie below and above the owned points along each axis.
  void set_ghosts(const Shape &low, const Shape &high) {
    check(gridloom_layout_set_ghosts(get(), low.size(), low.data(), detail::of_length(high, low.size()).data()));
  }
  /// Sets how many unused elements follow each line along the fastest axis.
  void set_row_padding(size_t elements) { check(gridloom_layout_set_row_padding(get(), elements)); }

  /// Returns the layout's shape, box, strides and ghosts.
  gridloom_box box() const { return query<gridloom_box>(gridloom_layout_box); }
  /// Returns the position along `axis` of each point that this rank stores, ghosts included. In a domain of that
  /// `length`, point i of n lies at (i + offset) * length / n.
  std::vector<double> coordinates(size_t axis, double length = 6.283185307179586, double offset = 0) const {
    const gridloom_box own = box();
    const size_t len = axis < own.axes ? own.low_ghosts[axis] + own.count[axis] + own.high_ghosts[axis] : 0;
    return query_list<double>(len, gridloom_layout_coordinates, axis, length, offset);
  }
  /// Makes the layout know the boxes of all ranks, as one from a split or a plan's choice does. The call is collective.
  void find_owners(const Communicator &comm) { check(gridloom_layout_find_owners(comm.get(), get())); }
  /// Returns the starts and the counts of the boxes of all `ranks`, one rank after another.
  std::pair<Sizes, Sizes> boxes(size_t ranks) const {
    Sizes starts(ranks * box().axes), counts(starts);
    check(gridloom_layout_boxes(get(), starts.size(), starts.data(), counts.data()));
    return {starts, counts};
  }
  /// Returns the rank that owns a global index.
  size_t owner(const Shape &index) const { return query<size_t>(gridloom_layout_owner, index.size(), index.data()); }
  /// Returns the rank that owns a global index, which wraps round along the `periodic` axes.
  size_t owner(const std::vector<ptrdiff_t> &index, const std::vector<bool> &periodic) const {
    bool switches[GRIDLOOM_MAX_AXES] = {};
    const bool fits = periodic.size() == index.size() && index.size() <= GRIDLOOM_MAX_AXES;
    if (fits) std::copy(periodic.begin(), periodic.end(), switches);
    return query<size_t>(gridloom_layout_periodic_owner, index.size(), index.data(), fits ? switches : nullptr);
  }
  /// Copies the global array, or its box of `count` points from `start`, into `whole` on the rank `root`, in C order.
  /// The other ranks do not use `whole`. The call is collective.
  void gather(const Communicator &comm, In array, Out whole, size_t root = 0, const Shape &start = {}, const Shape &count = {}) const {
    move(gridloom_layout_gather, comm, array, whole, root, start, count);
  }
  /// Does the inverse of gather(). The ghosts, and the points outside the box, stay as they are. The call is collective.
  void scatter(const Communicator &comm, In whole, Out array, size_t root = 0, const Shape &start = {}, const Shape &count = {}) const {
    move(gridloom_layout_scatter, comm, whole, array, root, start, count);
  }
  /// Returns zeros for that many fields of this layout, including ghosts and padding.
  template <class T>
  std::vector<T> zeros(size_t fields = 1) const { return std::vector<T>(fields * box().len); }

  /// Writes the boxes of all ranks, from arrays on the host, as one .npy file. The call is collective.
  void save(const Communicator &comm, const std::string &path, In array) const {
    check(gridloom_save(comm.get(), path.c_str(), get(), &array));
  }
  /// Reads this rank's box of a .npy file into an array on the host, and zeroes the ghosts. The call is collective.
  void load(const Communicator &comm, const std::string &path, Out array) const {
    check(gridloom_load(comm.get(), path.c_str(), get(), &array));
  }

 private:
  void move(decltype(gridloom_layout_gather) *function, const Communicator &comm, const In &from, const In &to, size_t root,
            const Shape &start, const Shape &count) const {
    const size_t axes = start.empty() && count.empty() ? 0 : box().axes;
    const Sizes starts = detail::of_length(start, axes), counts = detail::of_length(count, axes);
    check(function(comm.get(), get(), &from, &to, root, axes ? starts.data() : nullptr, axes ? counts.data() : nullptr));
  }
};

/// A workspace is staging memory that several plans share. Those plans must not be in flight together.
struct Workspace : Owner<gridloom_workspace> {
  /// Makes a workspace. A borrowing workspace allocates nothing, and its plans use the memory of lend().
  explicit Workspace(bool is_borrowing = false) : Owner(gridloom_workspace_create, int(is_borrowing)) {}
  /// Returns the number of bytes that the workspace's plans need on this rank.
  size_t bytes() const { return query<size_t>(gridloom_workspace_bytes); }
  /// Lends a borrowing workspace `size` bytes, which its plans overwrite until the next call.
  void lend(void *memory, size_t size) { check(gridloom_workspace_lend(get(), memory, size)); }
};

/// A set of options holds named values, which are checked when a plan is made. gridloom.h lists each plan's
/// options. Every set() returns the object, so that calls can be chained.
struct Options : Owner<gridloom_options> {
  /// Makes an empty set of options.
  Options() : Owner(gridloom_options_create) {}
  /// Sets an option to text, such as "p2p" or the list "fft,fft,dct2".
  Options &set(const char *name, const char *text) { return checked(gridloom_options_set(get(), name, text)); }
  /// Sets an option to the text in a string.
  Options &set(const char *name, const std::string &text) { return set(name, text.c_str()); }
  /// Sets an option to a number, or a switch to a bool.
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Options &set(const char *name, T number) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(17);
    text << +number;
    return set(name, text.str());
  }
  /// Sets an option to a pointer. The option "stream" takes a cudaStream_t, which must outlive the plan.
  Options &set(const char *name, void *pointer) { return checked(gridloom_options_set_pointer(get(), name, pointer)); }
  /// Sets an option, such as "grid", to numbers in braces.
  Options &set(const char *name, std::initializer_list<size_t> values) { return set(name, Shape(Sizes(values))); }
  /// Sets an option to a list in braces of another integer type.
  template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
  Options &set(const char *name, std::initializer_list<T> values) { return set(name, Shape(Sizes(values.begin(), values.end()))); }
  /// Sets an option, such as "grid", to a list of numbers.
  Options &set(const char *name, const Shape &values) {
    return checked(gridloom_options_set_sizes(get(), name, values.size(), values.data()));
  }
  /// Sets an option, such as "lengths", to a list of real numbers.
  Options &set_reals(const char *name, const std::vector<double> &values) {
    return checked(gridloom_options_set_reals(get(), name, values.size(), values.data()));
  }
  /// Sets an option, such as an FFT's "input" or "output", to a copy of a layout.
  Options &set(const char *name, const Layout &value) { return checked(gridloom_options_set_layout(get(), name, value.get())); }
  /// Sets the option "workspace", so that plans share that staging memory.
  Options &set(const char *name, const Workspace &value) { return checked(gridloom_options_set_workspace(get(), name, value.get())); }

 private:
  Options &checked(int status) { return check(status), *this; }
};

/// A plan is an operation that is prepared once and run many times, by one thread at a time. This base class holds
/// what all plans share.
struct Plan : Owner<gridloom_plan> {
  /// Returns the layout of an FFT's field, a redistribution's source or a halo's array.
  Layout input() const { return {get(), GRIDLOOM_INPUT}; }
  /// Returns the layout of an FFT's spectrum, a redistribution's target or a halo's array.
  Layout output() const { return {get(), GRIDLOOM_OUTPUT}; }
  /// Returns the dtype of the arrays on one side, GRIDLOOM_INPUT or GRIDLOOM_OUTPUT.
  int dtype(int side) const { return query<int>(gridloom_plan_dtype, side); }
  /// Returns the number of bytes of staging memory that the plan needs on this rank.
  size_t workspace_bytes() const { return query<size_t>(gridloom_plan_workspace_bytes); }
  /// Describes in words what the plan does.
  std::string describe() const { return query<const char *>(gridloom_plan_describe); }
  /// Returns the plan's exchanges, threads, tuning trials and stage times as JSON.
  std::string report() const { return query<const char *>(gridloom_plan_report); }
  /// Orders the next run or start of a GPU plan on a cudaStream_t, in place of the plan's own stream.
  void on_stream(void *stream) { check(gridloom_on_stream(get(), stream)); }
  /// Makes the next run or start of a GPU plan wait for a cudaEvent_t that has been recorded.
  void after_event(void *event) { check(gridloom_after_event(get(), event)); }

  /// Runs an action such as GRIDLOOM_FORWARD, reading the arrays `from` and writing the arrays `to`. For a halo or
  /// a gather-scatter, `from` is empty. `components` is the number of values at each entry of a gather-scatter. The
  /// call is collective.
  void run(int action, const std::vector<In> &from, const std::vector<Out> &to, size_t components = 1) {
    run_or_start(gridloom_run, action, from, to, components);
  }
  /// Begins a run without waiting for it, with the arguments of run(). Until finish(), the arrays must stay valid,
  /// and the program must neither write them nor read what the run writes. The call is collective.
  void start(int action, const std::vector<In> &from, const std::vector<Out> &to, size_t components = 1) {
    run_or_start(gridloom_start, action, from, to, components);
  }
  /// Advances a started run without waiting, and returns whether only finish() is left to call.
  bool test() const { return query<bool>(gridloom_test); }
  /// Completes the run that start() began. The call is collective.
  void finish() { check(gridloom_finish(get())); }

 protected:
  Plan() = default;
  using Owner::Owner;
  void run_one(int action, const In *from, const Out &to, size_t components = 1) {
    check(gridloom_run(get(), action, components, 1, from, &to));
  }

 private:
  void run_or_start(decltype(gridloom_run) *function, int action, const std::vector<In> &from,
                    const std::vector<Out> &to, size_t components) {
    const std::vector<gridloom_array> sources(from.begin(), from.end()), targets(to.begin(), to.end());
    check(function(get(), action, components, to.size(), from.size() == to.size() ? sources.data() : nullptr, targets.data()));
  }
};

/// This plan is the FFT of a distributed array of T: NumPy's fftn if T is complex, and rfftn if T is real.
template <class T>
struct Fft : Plan {
  Fft() {}
  /// Makes the FFT of a global array of `shape`. The call is collective.
  Fft(const Communicator &comm, const Shape &shape, const Options &options = {})
      : Plan(gridloom_plan_fft, comm.get(), shape.size(), shape.data(), dtype_of<T>(), options.get()) {}
  /// Transforms a field into its spectrum, in place if both begin at one address. The call is collective.
  void forward(In field, Out spectrum) { run_one(GRIDLOOM_FORWARD, &field, spectrum); }
  /// Transforms a spectrum into its field, in place if both begin at one address. The call is collective.
  void backward(In spectrum, Out field) { run_one(GRIDLOOM_BACKWARD, &spectrum, field); }
  /// Returns the length, in elements of the spectrum, of a buffer that holds either one field or its spectrum.
  size_t in_place_len() const { return query<size_t>(gridloom_fft_in_place_len); }
  /// Returns the whole-numbered mode of each of this rank's indices along one axis of the spectrum.
  std::vector<ptrdiff_t> modes(size_t axis) const { return query_list<ptrdiff_t>(spectrum_count(axis), gridloom_fft_modes, axis); }
  /// Returns the weight of each of this rank's indices along one axis of the spectrum. With the product of the
  /// axes' weights, sums over half a spectrum obey Parseval's theorem.
  std::vector<double> weights(size_t axis) const { return query_list<double>(spectrum_count(axis), gridloom_fft_weights, axis); }
  /// Returns the angular wavenumber of each of this rank's indices along one axis of the spectrum, for a domain of
  /// that physical length. The default length is 2 pi.
  std::vector<double> wavenumbers(size_t axis, double length = 6.283185307179586) const {
    return query_list<double>(spectrum_count(axis), gridloom_fft_wavenumbers, axis, length);
  }
  /// Returns, for each shell s from 0 on, the sum of weight * Re(conj(a) b) over the modes on all ranks whose
  /// |k| / width is nearest to s. The defaults are those of gridloom_fft_shell_sums. The call is collective.
  std::vector<double> shell_sums(In a, In b, std::vector<double> lengths = {}, double width = 0) const {
    // A list of the wrong length becomes zeros. The second call then fails, and on all ranks.
    if (const size_t axes = output().box().axes; !lengths.empty() && lengths.size() != axes) lengths.assign(axes, 0);
    const double *given = lengths.empty() ? nullptr : lengths.data();
    size_t count = 0;
    gridloom_fft_shell_count(get(), given, width, &count);
    return query_list<double>(count, gridloom_fft_shell_sums, &a, &b, given, width);
  }

 private:
  size_t spectrum_count(size_t axis) const { return axis < GRIDLOOM_MAX_AXES ? output().box().count[axis] : 0; }
};

/// This base class holds what the plans that work between two transforms share. Both sides have one layout.
struct MapPlan : Plan {
  /// Returns this rank's part of each field that a run reads or writes.
  Layout layout() const { return input(); }
  /// Runs the plan on arrays that hold all their fields, in place if both begin at one address. The call is
  /// collective.
  void apply(In from, Out to) { run_one(GRIDLOOM_FORWARD, &from, to); }
  /// Runs the plan with an array for each field. The call is collective.
  void apply_fields(const std::vector<In> &from, const std::vector<Out> &to) { on_fields(gridloom_run_fields, from, to); }
  /// Begins such a run without waiting for it, as start() does. The call is collective.
  void start_fields(const std::vector<In> &from, const std::vector<Out> &to) { on_fields(gridloom_start_fields, from, to); }

 protected:
  MapPlan() = default;
  using Plan::Plan;

 private:
  void on_fields(decltype(gridloom_run_fields) *function, const std::vector<In> &from, const std::vector<Out> &to) {
    const std::vector<gridloom_array> sources(from.begin(), from.end()), targets(to.begin(), to.end());
    check(function(get(), sources.size(), sources.data(), targets.size(), targets.data()));
  }
};

/// This plan transforms fields, multiplies them by a factor or a matrix for each mode, and transforms back.
struct Convolution : MapPlan {
  Convolution() {}
  /// Makes the plan from an FFT. `factors` is copied, and holds an array like the spectrum for each entry of the
  /// matrix, with a row for each output. The call is collective.
  Convolution(const Plan &fft, In factors, size_t inputs = 1, size_t outputs = 1)
      : MapPlan(gridloom_plan_convolution, fft.get(), inputs, outputs, &factors) {}
};

/// This plan takes spectra to the spectra of sums of their fields' pairwise products.
struct Products : MapPlan {
  Products() {}
  /// Makes the plan from an FFT. Each term is {output, coefficient, first input, second input}. The call is
  /// collective.
  Products(const Plan &fft, size_t inputs, size_t outputs, const std::vector<gridloom_term> &terms)
      : MapPlan(gridloom_plan_products, fft.get(), inputs, outputs, terms.size(), terms.data()) {}
};

/// This plan solves (laplacian - shift) p = f for values of T at the centres of a box's cells.
template <class T>
struct Poisson : MapPlan {
  Poisson() {}
  /// Makes the solver for `shape` cells. The call is collective.
  Poisson(const Communicator &comm, const Shape &shape, const Options &options = {})
      : MapPlan(gridloom_plan_poisson, comm.get(), shape.size(), shape.data(), dtype_of<T>(), options.get()) {}
  /// Solves for `p`, in place if it begins where `f` does. The call is collective.
  void solve(In f, Out p) { apply(f, p); }
  /// Changes the shift for later solves. The call is collective.
  void set_shift(double shift) { check(gridloom_poisson_set_shift(get(), shift)); }
};

namespace detail {
// As the first base of a Map, this outlives the plan that calls it.
template <class V>
struct MapFunction {
  using Function = std::function<void(const gridloom_block &, const V *, V *)>;
  std::unique_ptr<Function> function;
  static void call(const gridloom_block *block, const void *from, void *to, void *context) noexcept {
    (*static_cast<Function *>(context))(*block, static_cast<const V *>(from), static_cast<V *>(to));
  }
};
}  // namespace detail

/// This plan transforms, gives blocks of values of V to your function, and transforms its results back.
template <class V>
struct Map : private detail::MapFunction<V>, MapPlan {
  Map() {}
  /// Makes the plan from an FFT, in GRIDLOOM_SPECTRAL or GRIDLOOM_PHYSICAL space. Several threads may call
  /// body(block, from, to) at once. It must neither throw nor call gridloom. The call is collective.
  template <class Body>
  Map(const Plan &fft, int space, size_t inputs, size_t outputs, Body body)
      : Holder{std::make_unique<typename Holder::Function>(std::move(body))},
        MapPlan(gridloom_plan_map, checked(fft, space), space, inputs, outputs, &Holder::call, this->function.get()) {}

 private:
  using Holder = detail::MapFunction<V>;
  static gridloom_plan checked(const Plan &fft, int space) {
    if (fft.dtype(space == GRIDLOOM_SPECTRAL ? GRIDLOOM_OUTPUT : GRIDLOOM_INPUT) == dtype_of<V>()) return fft.get();
    throw Error(GRIDLOOM_ERROR_ARGUMENT, "the map's type is not that of the FFT's values in its space");
  }
};

/// This plan moves a distributed array of T from one layout to another, without touching ghosts.
template <class T>
struct Redistribute : Plan {
  Redistribute() {}
  /// Makes the plan from this rank's source and target layouts. The call is collective.
  Redistribute(const Communicator &comm, const Layout &source, const Layout &target, const Options &options = {})
      : Plan(gridloom_plan_redistribute, comm.get(), source.get(), target.get(), dtype_of<T>(), options.get()) {}
  /// Makes a transpose from pencils along the axis `from` to pencils along the axis `to`. The call is collective.
  Redistribute(const Communicator &comm, const Shape &shape, size_t from, size_t to, const Options &options = {})
      : Plan(gridloom_plan_transpose, comm.get(), shape.size(), shape.data(), from, to, dtype_of<T>(), options.get()) {}
  /// Returns the layout that a forward run reads.
  Layout source() const { return input(); }
  /// Returns the layout that a forward run writes.
  Layout target() const { return output(); }
  /// Moves an array from the source layout to the target layout. The call is collective.
  void forward(In source, Out target) { run_one(GRIDLOOM_FORWARD, &source, target); }
  /// Moves an array from the target layout back to the source layout. The call is collective.
  void backward(In target, Out source) { run_one(GRIDLOOM_BACKWARD, &target, source); }
  /// Returns the number of ranks along each axis that a transpose's pencils split, for the next transpose's "grid".
  Sizes grid() const { return query_list<size_t>(input().box().axes - 1, gridloom_transpose_grid); }
};

/// This plan has the x, y and z pencils of a 3-d array, and the transposes between them. It is prepared for T, and
/// takes arrays of any other number too.
template <class T = double>
struct Pencils : Plan {
  Pencils() {}
  /// Makes the plan on a `grid` of rows and columns, of which it chooses each that is 0. The call is collective.
  Pencils(const Communicator &comm, const Shape &shape, const Shape &grid = {0, 0}, const Options &options = {})
      : Plan(gridloom_plan_pencils, comm.get(), detail::of_length(shape, 3).data(), detail::of_length(grid, 2).data(),
             dtype_of<T>(), options.get()) {}
  /// Returns the layout of the pencil that holds the first axis whole.
  Layout x() const { return {get(), GRIDLOOM_X_PENCIL}; }
  /// Returns the layout of the pencil that holds the second axis whole.
  Layout y() const { return {get(), GRIDLOOM_Y_PENCIL}; }
  /// Returns the layout of the pencil that holds the third axis whole.
  Layout z() const { return {get(), GRIDLOOM_Z_PENCIL}; }
  /// Moves an array between two pencils, with an action such as GRIDLOOM_X_TO_Y. The call is collective.
  void transpose(int action, In from, Out to) { run_one(action, &from, to); }
  /// Returns the rows and the columns of the process grid.
  Sizes grid() const { return query_list<size_t>(2, gridloom_transpose_grid); }
};

/// These are the sides whose ghosts take part in a halo's run, as in Sides().low(0).high(2). At first there are none.
class Sides {
 public:
  /// Returns these sides and the low side of `axis`.
  Sides low(size_t axis) const { return with(GRIDLOOM_LOW(0), axis); }
  /// Returns these sides and the high side of `axis`.
  Sides high(size_t axis) const { return with(GRIDLOOM_HIGH(0), axis); }
  /// Returns `action` on these sides only, for run() and start().
  int of(int action) const { return action | GRIDLOOM_ONLY | bits; }

 private:
  int bits = 0;
  // An axis beyond the limit spoils the action, so that the run tells all ranks.
  Sides with(int first, size_t axis) const {
    Sides more = *this;
    more.bits |= axis < GRIDLOOM_MAX_AXES ? first << axis : 1 << 30;
    return more;
  }
};

/// This plan exchanges the ghosts of a distributed array of T.
template <class T>
struct Halo : Plan {
  Halo() {}
  /// Makes the plan for the ghosts of `layout`. The call is collective.
  Halo(const Communicator &comm, const Layout &layout, const Options &options = {})
      : Plan(gridloom_plan_halo, comm.get(), layout.get(), dtype_of<T>(), options.get()) {}
  /// Fills each ghost with its owner's value. The call is collective.
  void update(Out array) { run_one(GRIDLOOM_UPDATE, nullptr, array); }
  /// Fills only the ghosts on `sides`. The call is collective.
  void update(Out array, Sides sides) { run_one(sides.of(GRIDLOOM_UPDATE), nullptr, array); }
  /// Adds each ghost to its owner's value, and zeroes the ghost. The call is collective.
  void accumulate(Out array) { run_one(GRIDLOOM_ACCUMULATE, nullptr, array); }
  /// Accumulates only the ghosts on `sides`. The call is collective.
  void accumulate(Out array, Sides sides) { run_one(sides.of(GRIDLOOM_ACCUMULATE), nullptr, array); }
};

/// This plan combines the entries that share an id, on all ranks, and gives each of them the result.
struct GatherScatter : Plan {
  GatherScatter() {}
  /// Each of these lists names a peer, and the indices of the entries that travel to it or from it.
  using Lists = std::vector<gridloom_list>;
  /// Makes the plan from each entry's id. Id 0 takes no part, and a negative id is flagged: its entry gets the
  /// result without contributing. The call is collective.
  GatherScatter(const Communicator &comm, const std::vector<int64_t> &ids, const Options &options = {})
      : Plan(gridloom_plan_gather_scatter, comm.get(), ids.size(), ids.data(), options.get()) {}
  /// Makes the plan for `len` entries from the indices to send to each peer and to combine from each. The call is
  /// collective.
  GatherScatter(const Communicator &comm, size_t len, const Lists &sends, const Lists &receives, const Options &options = {})
      : Plan(gridloom_plan_from_lists, comm.get(), len, sends.size(), sends.data(), receives.size(), receives.data(), options.get()) {}
  /// Combines the values in place, with `components` of them at each entry. The call is collective.
  void apply(Out values, int action = GRIDLOOM_ADD, size_t components = 1) { run_one(action, nullptr, values, components); }
  /// Returns the sum of conj(a) b over all ranks, in which each shared point counts once. As a double, that is its
  /// real part. The call is collective.
  template <class Product = double>
  Product dot(In a, In b, size_t components = 1) {
    double parts[2];
    check(gridloom_dot(get(), components, &a, &b, &parts[0], &parts[1]));
    return product_of<Product>(parts);
  }
  /// Does what apply() and then dot() with `other` do, in one sweep on the host. The call is collective.
  template <class Product = double>
  Product apply_dot(Out values, In other, int action = GRIDLOOM_ADD, size_t components = 1) {
    double parts[2];
    check(gridloom_apply_dot(get(), action, components, &values, &other, &parts[0], &parts[1]));
    return product_of<Product>(parts);
  }
  /// Returns the number of entries on this rank.
  size_t len() const { return query<size_t>(gridloom_gather_scatter_len); }
  /// Returns whether each entry is flagged.
  std::vector<bool> flags() const { return query_list<bool>(len(), gridloom_gather_scatter_flags); }
  /// Returns, for each entry, how many entries on all ranks share its id.
  Sizes multiplicity() const { return query_list<size_t>(len(), gridloom_gather_scatter_multiplicity); }
  /// Makes room for `components` values of T at each entry, so that the first such run need not. The call is
  /// collective.
  template <class T>
  void reserve(size_t components) { check(gridloom_gather_scatter_reserve(get(), dtype_of<T>(), components)); }

 private:
  template <class Product>
  static Product product_of(const double (&parts)[2]) {
    if constexpr (std::is_floating_point_v<Product>) return Product(parts[0]);
    else return Product(std::complex<double>(parts[0], parts[1]));
  }
};

}  // namespace gridloom
#endif
