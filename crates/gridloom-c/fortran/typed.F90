! The generic calls. Fortran has no templates, so the preprocessor makes a module for each type, and their
! interfaces merge.

#define NAME gridloom_of_float32
#define ELEMENT real(c_float)
#define DTYPE GRIDLOOM_FLOAT32
#include "typed.inc"

#define NAME gridloom_of_float64
#define ELEMENT real(c_double)
#define DTYPE GRIDLOOM_FLOAT64
#include "typed.inc"

#define NAME gridloom_of_complex64
#define ELEMENT complex(c_float_complex)
#define DTYPE GRIDLOOM_COMPLEX64
#include "typed.inc"

#define NAME gridloom_of_complex128
#define ELEMENT complex(c_double_complex)
#define DTYPE GRIDLOOM_COMPLEX128
#include "typed.inc"

#define NAME gridloom_of_int32
#define ELEMENT integer(c_int32_t)
#define DTYPE GRIDLOOM_INT32
#include "typed.inc"

#define NAME gridloom_of_int64
#define ELEMENT integer(c_int64_t)
#define DTYPE GRIDLOOM_INT64
#include "typed.inc"

module gridloom_typed
  use gridloom_of_float32
  use gridloom_of_float64
  use gridloom_of_complex64
  use gridloom_of_complex128
  use gridloom_of_int32
  use gridloom_of_int64
end module
