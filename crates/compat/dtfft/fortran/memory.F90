! Memory on a plan's platform, as C's pointers or as Fortran's.
module gridloom_dtfft_memory
  use, intrinsic :: iso_c_binding
  use gridloom_dtfft_constants
  use gridloom_dtfft_errors
  use gridloom_dtfft_queries
  implicit none
  private
  public :: allocating_plan, address_of

  type, abstract, extends(queried_plan) :: allocating_plan
  contains
    procedure :: mem_alloc_ptr, mem_free_ptr
    procedure, private :: alloc_1_real32, alloc_2_real32, alloc_3_real32, free_real32
    procedure, private :: alloc_1_real64, alloc_2_real64, alloc_3_real64, free_real64
    procedure, private :: alloc_1_complex32, alloc_2_complex32, alloc_3_complex32, free_complex32
    procedure, private :: alloc_1_complex64, alloc_2_complex64, alloc_3_complex64, free_complex64
    generic :: mem_alloc => alloc_1_real32, alloc_2_real32, alloc_3_real32
    generic :: mem_alloc => alloc_1_real64, alloc_2_real64, alloc_3_real64
    generic :: mem_alloc => alloc_1_complex32, alloc_2_complex32, alloc_3_complex32
    generic :: mem_alloc => alloc_1_complex64, alloc_2_complex64, alloc_3_complex64
    generic :: mem_free => free_real32, free_real64, free_complex32, free_complex64
  end type

  interface
    integer(c_int) function c_alloc(plan, bytes, memory) bind(c, name="dtfft_mem_alloc")
      import
      type(c_ptr), value :: plan
      integer(c_size_t), value :: bytes
      type(c_ptr), intent(inout) :: memory
    end function
    integer(c_int) function c_free(plan, memory) bind(c, name="dtfft_mem_free")
      import
      type(c_ptr), value :: plan, memory
    end function
    ! c_loc would refuse an array that is empty or has gaps.
    type(c_ptr) function address_of(array) bind(c, name="gridloom_dtfft_address_of")
      import
      type(*), intent(in) :: array(..)
    end function
  end interface

contains

  type(c_ptr) function mem_alloc_ptr(self, alloc_bytes, error_code)
    class(allocating_plan), intent(in) :: self
    integer(c_int64_t), intent(in) :: alloc_bytes
    integer(c_int32_t), intent(out), optional :: error_code
    mem_alloc_ptr = new_memory(self, alloc_bytes, 1, DTFFT_SUCCESS, error_code)
  end function

  subroutine mem_free_ptr(self, ptr, error_code)
    class(allocating_plan), intent(in) :: self
    type(c_ptr), intent(in) :: ptr
    integer(c_int32_t), intent(out), optional :: error_code
    call report_status(c_free(self%gridloom_handle, ptr), "mem_free", error_code, is_harmless=.true.)
  end subroutine

  ! Allocates elements of this size, unless `refusal` is an error. It returns null after a failure.
  type(c_ptr) function new_memory(self, elements, element_bytes, refusal, error_code) result(first)
    class(allocating_plan), intent(in) :: self
    integer(c_int64_t), intent(in) :: elements
    integer, intent(in) :: element_bytes
    integer(c_int32_t), intent(in) :: refusal
    integer(c_int32_t), intent(out), optional :: error_code
    integer(c_int64_t) :: bytes
    integer(c_int32_t) :: status
    first = c_null_ptr
    ! A size that would overflow stays too large to allocate.
    bytes = min(max(elements, 0_c_int64_t), huge(bytes)/element_bytes)*element_bytes
    ! dtFFT refuses 0 bytes, but goes on. A program that does not ask for the error gets an empty array.
    if (elements == 0 .and. .not. present(error_code)) bytes = 1
    status = refusal
    if (status == DTFFT_SUCCESS .or. elements < 0) status = c_alloc(self%gridloom_handle, int(bytes, c_size_t), first)
    call report_status(status, "mem_alloc", error_code)
  end function

  ! Returns the lower bounds of a pointer of this rank, and a status that tells whether its shape fits the elements.
  subroutine check_shape(rank, elements, sizes, lbounds, lower, status)
    integer, intent(in) :: rank
    integer(c_int64_t), intent(in) :: elements
    integer(c_int32_t), intent(in) :: sizes(:)
    integer(c_int32_t), intent(in), optional :: lbounds(:)
    integer(c_int32_t), intent(out) :: lower(rank), status
    lower = 1
    status = DTFFT_ERROR_INVALID_USAGE
    if (size(sizes) /= rank .or. any(sizes < 0)) return
    ! A product of integers could overflow.
    if (product(real(sizes, c_double)) > real(elements, c_double)) return
    if (present(lbounds)) then
      if (size(lbounds) /= rank) return
      lower = lbounds
    end if
    status = DTFFT_SUCCESS
  end subroutine

#define ELEMENT real(c_float)
#define ALLOC_1 alloc_1_real32
#define ALLOC_2 alloc_2_real32
#define ALLOC_3 alloc_3_real32
#define FREE free_real32
#include "memory.inc"

#define ELEMENT real(c_double)
#define ALLOC_1 alloc_1_real64
#define ALLOC_2 alloc_2_real64
#define ALLOC_3 alloc_3_real64
#define FREE free_real64
#include "memory.inc"

#define ELEMENT complex(c_float_complex)
#define ALLOC_1 alloc_1_complex32
#define ALLOC_2 alloc_2_complex32
#define ALLOC_3 alloc_3_complex32
#define FREE free_complex32
#include "memory.inc"

#define ELEMENT complex(c_double_complex)
#define ALLOC_1 alloc_1_complex64
#define ALLOC_2 alloc_2_complex64
#define ALLOC_3 alloc_3_complex64
#define FREE free_complex64
#include "memory.inc"
end module
