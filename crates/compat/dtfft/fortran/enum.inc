! One of dtFFT's enumerations, with its comparisons. Each use makes a module NAME with the type ENUMERATION.
module NAME
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  private
  public :: ENUMERATION, operator(==), operator(/=)

  type, bind(c) :: ENUMERATION
    !> The constant's number in dtfft.h.
    integer(c_int) :: val
  end type

  interface operator(==)
    module procedure are_equal
  end interface
  interface operator(/=)
    module procedure differ
  end interface

contains

  elemental logical function are_equal(left, right)
    type(ENUMERATION), intent(in) :: left, right
    are_equal = left%val == right%val
  end function

  elemental logical function differ(left, right)
    type(ENUMERATION), intent(in) :: left, right
    differ = left%val /= right%val
  end function
end module
#undef NAME
#undef ENUMERATION
