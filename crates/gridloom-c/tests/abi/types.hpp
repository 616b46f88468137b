// Gives Rust's type names their meaning in C, and compares a declared type with Rust's.
#include <dtfft.h>
#include <gridloom.h>

#include <cstddef>
#include <type_traits>

namespace rust {
using c_char = char;
using c_int = int;
using c_void = void;
using f64 = double;
using i8 = int8_t;
using i32 = int32_t;
using i64 = int64_t;
using isize = ptrdiff_t;
using u8 = uint8_t;
using usize = size_t;
template <class T> using ConstPointer = const T *;
template <class T> using Pointer = T *;
template <class T, size_t N> using FixedArray = T[N];
// An optional reference or function is a pointer that may be null.
template <class T> using Option = T;

// The transparent wrappers of gridloom-c.
template <class T> using Out = T *;
template <class T> using List = const T *;
template <class T> using Handle = T *;
using Text = const char *;
using Comm = gridloom_comm;
using Options = gridloom_options;
using Layout = gridloom_layout_;
using Plan = gridloom_plan_;
using Workspace = gridloom_workspace_;

// The transparent wrappers of gridloom-dtfft.
using Address = void *;
using CBool = bool;
}  // namespace rust

// Fortran has no unsigned integers and no const, and its type(c_ptr) may point at anything.
enum Language { C, Fortran };

// The test declares this true for each pair of structs whose fields it compares.
template <class Declared, class Rust>
constexpr bool are_paired = false;

template <Language L, class Declared, class Rust>
constexpr bool matches();

template <Language L, class Result, class... Parameters, class RustResult, class... RustParameters>
constexpr bool functions_match(Result (*)(Parameters...), RustResult (*)(RustParameters...)) {
  if constexpr (sizeof...(Parameters) != sizeof...(RustParameters)) {
    return false;
  } else {
    return matches<L, Result, RustResult>() && (matches<L, Parameters, RustParameters>() && ...);
  }
}

template <Language L, class Declared, class Rust>
constexpr bool pointees_match() {
  using namespace std;
  using Plain = remove_const_t<Declared>;
  // A pointer to a Rust array is a pointer to its first element.
  using RustPlain = remove_const_t<remove_extent_t<Rust>>;
  if (L == Fortran && (is_void_v<Plain> || is_function_v<Plain>)) return true;
  if (L == C && is_const_v<Declared> != is_const_v<Rust>) return false;
  // Rust reads untyped memory as bytes.
  return (is_void_v<Plain> && is_same_v<RustPlain, uint8_t>) || matches<L, Plain, RustPlain>();
}

template <Language L, class Declared, class Rust>
constexpr bool matches() {
  using namespace std;
  if constexpr (is_function_v<Declared> && is_function_v<Rust>) {
    return functions_match<L>((Declared *)nullptr, (Rust *)nullptr);
  } else if constexpr (is_pointer_v<Declared> && is_pointer_v<Rust>) {
    return pointees_match<L, remove_pointer_t<Declared>, remove_pointer_t<Rust>>();
  } else if constexpr (is_array_v<Declared> && is_array_v<Rust>) {
    return extent_v<Declared> == extent_v<Rust> && matches<L, remove_extent_t<Declared>, remove_extent_t<Rust>>();
  } else if constexpr (is_enum_v<Declared>) {
    // C may pass any number for an enumeration, so Rust takes an int.
    return is_same_v<Rust, int> && sizeof(Declared) == sizeof(int);
  } else if constexpr (L == Fortran && is_integral_v<Declared> && is_integral_v<Rust>) {
    return sizeof(Declared) == sizeof(Rust);
  } else {
    return is_same_v<Declared, Rust> || are_paired<Declared, Rust>;
  }
}
