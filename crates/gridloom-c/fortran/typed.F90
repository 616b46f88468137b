! The generic calls on arrays of any rank. Fortran has no templates, so the preprocessor makes a module
! for each type, and their interfaces merge.

#define NAME gridloom_of_float32
#define ELEMENT real(c_float)
#define DTYPE GRIDLOOM_FLOAT32
#include "arrays.inc"

#define NAME gridloom_of_float64
#define ELEMENT real(c_double)
#define DTYPE GRIDLOOM_FLOAT64
#include "arrays.inc"

#define NAME gridloom_of_complex64
#define ELEMENT complex(c_float_complex)
#define DTYPE GRIDLOOM_COMPLEX64
#include "arrays.inc"

#define NAME gridloom_of_complex128
#define ELEMENT complex(c_double_complex)
#define DTYPE GRIDLOOM_COMPLEX128
#include "arrays.inc"

#define NAME gridloom_of_int32
#define ELEMENT integer(c_int32_t)
#define DTYPE GRIDLOOM_INT32
#include "arrays.inc"

#define NAME gridloom_of_int64
#define ELEMENT integer(c_int64_t)
#define DTYPE GRIDLOOM_INT64
#include "arrays.inc"

module gridloom_arrays
  use gridloom_of_float32
  use gridloom_of_float64
  use gridloom_of_complex64
  use gridloom_of_complex128
  use gridloom_of_int32
  use gridloom_of_int64
end module

#define NAME gridloom_float32_to_float32
#define ELEMENT real(c_float)
#define RESULT real(c_float)
#include "pairs.inc"

#define NAME gridloom_float64_to_float64
#define ELEMENT real(c_double)
#define RESULT real(c_double)
#include "pairs.inc"

#define NAME gridloom_complex64_to_complex64
#define ELEMENT complex(c_float_complex)
#define RESULT complex(c_float_complex)
#include "pairs.inc"

#define NAME gridloom_complex128_to_complex128
#define ELEMENT complex(c_double_complex)
#define RESULT complex(c_double_complex)
#include "pairs.inc"

#define NAME gridloom_int32_to_int32
#define ELEMENT integer(c_int32_t)
#define RESULT integer(c_int32_t)
#include "pairs.inc"

#define NAME gridloom_int64_to_int64
#define ELEMENT integer(c_int64_t)
#define RESULT integer(c_int64_t)
#include "pairs.inc"

#define NAME gridloom_float32_to_complex64
#define ELEMENT real(c_float)
#define RESULT complex(c_float_complex)
#include "pairs.inc"

#define NAME gridloom_float64_to_complex128
#define ELEMENT real(c_double)
#define RESULT complex(c_double_complex)
#include "pairs.inc"

module gridloom_typed
  use gridloom_arrays
  use gridloom_float32_to_float32
  use gridloom_float64_to_float64
  use gridloom_complex64_to_complex64
  use gridloom_complex128_to_complex128
  use gridloom_int32_to_int32
  use gridloom_int64_to_int64
  use gridloom_float32_to_complex64
  use gridloom_float64_to_complex128
end module
