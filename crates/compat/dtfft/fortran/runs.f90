! Executing, transposing and reshaping. These calls are collective, and refuse arguments on all ranks or none.
!
! They must not be bind(c), for the reason that the module gridloom_arrays gives. The arrays of a start are
! targets, so that the compiler knows that the end may change them.
module gridloom_dtfft_runs
  use, intrinsic :: iso_c_binding
  use gridloom_dtfft_constants
  use gridloom_dtfft_errors
  use gridloom_dtfft_memory
  implicit none
  private
  public :: dtfft_plan_t, dtfft_request_t

  !> A transpose or a reshape that has been started.
  type :: dtfft_request_t
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, abstract, extends(allocating_plan) :: dtfft_plan_t
  contains
    procedure :: execute, execute_ptr, destroy
    procedure :: transpose => run_transpose
    procedure :: transpose_start, transpose_start_ptr, transpose_end
    procedure :: reshape => run_reshape
    procedure :: reshape_ptr, reshape_start, reshape_start_ptr, reshape_end
    procedure, private :: transpose_ptr_with_aux, transpose_ptr_without_aux
    generic :: transpose_ptr => transpose_ptr_with_aux, transpose_ptr_without_aux
  end type

  ! The calls on arrays, as the library's enumeration Run numbers them.
  integer(c_int), parameter :: DO_EXECUTE = 0, DO_TRANSPOSE = 1, DO_RESHAPE = 2, DO_TRANSPOSE_START = 3, &
    DO_RESHAPE_START = 4
  character(*), parameter :: NAMES(0:4) = &
    [character(15) :: "execute", "transpose", "reshape", "transpose_start", "reshape_start"]

  abstract interface
    integer(c_int) function runner(plan, in, out, number, aux) bind(c)
      import
      type(c_ptr), value :: plan, in, out, aux
      integer(c_int), value :: number
    end function
    integer(c_int) function starter(plan, in, out, number, aux, request) bind(c)
      import
      type(c_ptr), value :: plan, in, out, aux
      integer(c_int), value :: number
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function ender(plan, request) bind(c)
      import
      type(c_ptr), value :: plan, request
    end function
  end interface
  procedure(runner), bind(c, name="dtfft_execute") :: c_execute
  procedure(runner), bind(c, name="dtfft_transpose") :: c_transpose
  procedure(runner), bind(c, name="dtfft_reshape") :: c_reshape
  procedure(starter), bind(c, name="dtfft_transpose_start") :: c_transpose_start
  procedure(starter), bind(c, name="dtfft_reshape_start") :: c_reshape_start
  procedure(ender), bind(c, name="dtfft_transpose_end") :: c_transpose_end
  procedure(ender), bind(c, name="dtfft_reshape_end") :: c_reshape_end

  interface
    integer(c_int) function c_run_arrays(plan, function, number, in, out, aux, request) &
      bind(c, name="gridloom_dtfft_run_arrays")
      import
      type(c_ptr), value :: plan, aux, request
      integer(c_int), value :: function, number
      type(*), intent(inout) :: in(..), out(..)
    end function
    logical(c_bool) function store_status(aux, status) bind(c, name="gridloom_dtfft_store_status")
      import
      type(*), intent(inout) :: aux(..)
      integer(c_int), value :: status
    end function
    integer(c_int) function c_destroy(plan) bind(c, name="dtfft_destroy")
      import
      type(c_ptr), intent(inout) :: plan
    end function
  end interface

contains

  subroutine execute(self, in, out, execute_type, aux, error_code)
    class(dtfft_plan_t), intent(in) :: self
    type(*), intent(inout) :: in(..), out(..)
    type(dtfft_execute_t), intent(in) :: execute_type
    type(*), intent(inout), optional :: aux(..)
    integer(c_int32_t), intent(out), optional :: error_code
    call run_arrays(self, DO_EXECUTE, execute_type%val, in, out, aux, error_code)
  end subroutine

  subroutine execute_ptr(self, in, out, execute_type, aux, error_code)
    class(dtfft_plan_t), intent(in) :: self
    type(c_ptr), intent(in) :: in, out, aux
    type(dtfft_execute_t), intent(in) :: execute_type
    integer(c_int32_t), intent(out), optional :: error_code
    call report_status(c_execute(self%gridloom_handle, in, out, execute_type%val, aux), "execute_ptr", error_code)
  end subroutine

  subroutine run_transpose(self, in, out, transpose_type, aux, error_code)
    class(dtfft_plan_t), intent(in) :: self
    type(*), intent(inout) :: in(..), out(..)
    type(dtfft_transpose_t), intent(in) :: transpose_type
    type(*), intent(inout), optional :: aux(..)
    integer(c_int32_t), intent(out), optional :: error_code
    call run_arrays(self, DO_TRANSPOSE, transpose_type%val, in, out, aux, error_code)
  end subroutine

  subroutine transpose_ptr_with_aux(self, in, out, transpose_type, aux, error_code)
    class(dtfft_plan_t), intent(in) :: self
    type(c_ptr), intent(in) :: in, out, aux
    type(dtfft_transpose_t), intent(in) :: transpose_type
    integer(c_int32_t), intent(out), optional :: error_code
    call report_status(c_transpose(self%gridloom_handle, in, out, transpose_type%val, aux), "transpose_ptr", error_code)
  end subroutine

  ! The usage guide calls transpose_ptr in this way.
  subroutine transpose_ptr_without_aux(self, in, out, transpose_type, error_code)
    class(dtfft_plan_t), intent(in) :: self
    type(c_ptr), intent(in) :: in, out
    type(dtfft_transpose_t), intent(in) :: transpose_type
    integer(c_int32_t), intent(out), optional :: error_code
    call transpose_ptr_with_aux(self, in, out, transpose_type, c_null_ptr, error_code)
  end subroutine

  type(dtfft_request_t) function transpose_start(self, in, out, transpose_type, aux, error_code) result(request)
    class(dtfft_plan_t), intent(in) :: self
    type(*), target, intent(inout) :: in(..), out(..)
    type(dtfft_transpose_t), intent(in) :: transpose_type
    type(*), intent(inout), optional :: aux(..)
    integer(c_int32_t), intent(out), optional :: error_code
    call run_arrays(self, DO_TRANSPOSE_START, transpose_type%val, in, out, aux, error_code, request%handle)
  end function

  type(dtfft_request_t) function transpose_start_ptr(self, in, out, transpose_type, aux, error_code) result(request)
    class(dtfft_plan_t), intent(in) :: self
    type(c_ptr), intent(in) :: in, out, aux
    type(dtfft_transpose_t), intent(in) :: transpose_type
    integer(c_int32_t), intent(out), optional :: error_code
    call report_status(c_transpose_start(self%gridloom_handle, in, out, transpose_type%val, aux, request%handle), &
                       "transpose_start_ptr", error_code)
  end function

  subroutine transpose_end(self, request, error_code)
    class(dtfft_plan_t), intent(in) :: self
    type(dtfft_request_t), intent(inout) :: request
    integer(c_int32_t), intent(out), optional :: error_code
    call end_request(self, c_transpose_end, "transpose_end", request, error_code)
  end subroutine

  subroutine run_reshape(self, in, out, reshape_type, aux, error_code)
    class(dtfft_plan_t), intent(in) :: self
    type(*), intent(inout) :: in(..), out(..)
    type(dtfft_reshape_t), intent(in) :: reshape_type
    type(*), intent(inout), optional :: aux(..)
    integer(c_int32_t), intent(out), optional :: error_code
    call run_arrays(self, DO_RESHAPE, reshape_type%val, in, out, aux, error_code)
  end subroutine

  subroutine reshape_ptr(self, in, out, reshape_type, aux, error_code)
    class(dtfft_plan_t), intent(in) :: self
    type(c_ptr), intent(in) :: in, out, aux
    type(dtfft_reshape_t), intent(in) :: reshape_type
    integer(c_int32_t), intent(out), optional :: error_code
    call report_status(c_reshape(self%gridloom_handle, in, out, reshape_type%val, aux), "reshape_ptr", error_code)
  end subroutine

  type(dtfft_request_t) function reshape_start(self, in, out, reshape_type, aux, error_code) result(request)
    class(dtfft_plan_t), intent(in) :: self
    type(*), target, intent(inout) :: in(..), out(..)
    type(dtfft_reshape_t), intent(in) :: reshape_type
    type(*), intent(inout), optional :: aux(..)
    integer(c_int32_t), intent(out), optional :: error_code
    call run_arrays(self, DO_RESHAPE_START, reshape_type%val, in, out, aux, error_code, request%handle)
  end function

  type(dtfft_request_t) function reshape_start_ptr(self, in, out, reshape_type, aux, error_code) result(request)
    class(dtfft_plan_t), intent(in) :: self
    type(c_ptr), intent(in) :: in, out, aux
    type(dtfft_reshape_t), intent(in) :: reshape_type
    integer(c_int32_t), intent(out), optional :: error_code
    call report_status(c_reshape_start(self%gridloom_handle, in, out, reshape_type%val, aux, request%handle), &
                       "reshape_start_ptr", error_code)
  end function

  subroutine reshape_end(self, request, error_code)
    class(dtfft_plan_t), intent(in) :: self
    type(dtfft_request_t), intent(inout) :: request
    integer(c_int32_t), intent(out), optional :: error_code
    call end_request(self, c_reshape_end, "reshape_end", request, error_code)
  end subroutine

  !> Frees a plan, which may then be created anew.
  subroutine destroy(self, error_code)
    class(dtfft_plan_t), intent(inout) :: self
    integer(c_int32_t), intent(out), optional :: error_code
    call report_status(c_destroy(self%gridloom_handle), "destroy", error_code, is_harmless=.true.)
  end subroutine

  subroutine run_arrays(self, function, number, in, out, aux, error_code, request)
    class(dtfft_plan_t), intent(in) :: self
    integer(c_int), intent(in) :: function, number
    type(*), intent(inout) :: in(..), out(..)
    type(*), intent(inout), optional :: aux(..)
    integer(c_int32_t), intent(out), optional :: error_code
    type(c_ptr), intent(out), optional :: request
    type(c_ptr), target :: started
    type(c_ptr) :: aux_address
    integer(c_int) :: status
    aux_address = c_null_ptr
    if (present(aux)) aux_address = address_of(aux)
    started = c_null_ptr
    status = c_run_arrays(self%gridloom_handle, function, number, in, out, aux_address, &
                          merge(c_loc(started), c_null_ptr, present(request)))
    if (present(request)) request = started
    ! The usage guide passes error_code in the place of aux, and then checks it.
    if (present(aux) .and. .not. present(error_code)) then
      if (store_status(aux, status)) return
    end if
    call report_status(status, trim(NAMES(function)), error_code)
  end subroutine

  subroutine end_request(self, c_end, what, request, error_code)
    class(dtfft_plan_t), intent(in) :: self
    procedure(ender) :: c_end
    character(*), intent(in) :: what
    type(dtfft_request_t), intent(in) :: request
    integer(c_int32_t), intent(out), optional :: error_code
    integer(c_int) :: status
    status = c_end(self%gridloom_handle, request%handle)
    ! C takes a request that was never started for a null pointer.
    if (status == DTFFT_ERROR_INVALID_USAGE .and. .not. c_associated(request%handle)) &
      status = DTFFT_ERROR_INVALID_REQUEST
    call report_status(status, what, error_code)
  end subroutine
end module
