! Creating plans. A fault that this rank finds goes to the library, which tells all ranks of it.
module gridloom_dtfft_creation
  use, intrinsic :: iso_c_binding
  use gridloom_dtfft_constants
  use gridloom_dtfft_errors
  use gridloom_dtfft_queries
  use gridloom_dtfft_runs
  implicit none
  private
  public :: MPI_Comm, create_from_dims, create_from_pencil, C2C, R2C, R2R

  ! The header's gridloom_dtfft_family_t.
  integer(c_int), parameter :: C2C = 0, R2C = 1, R2R = 2

  ! By the rules for bind(c), this is the type of that name in any MPI's mpi_f08.
  type, bind(c) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type

  interface
    integer(c_int) function c_create(family, ndims, starts, counts, kinds, comm, precision, effort, executor, refusal, &
                                     plan) bind(c, name="gridloom_dtfft_create_for_fortran")
      import
      integer(c_int), value :: family, precision, effort, executor, refusal
      integer(c_size_t), value :: ndims
      type(c_ptr), value :: starts, kinds, comm
      integer(c_int32_t), intent(in) :: counts(3)
      type(c_ptr), intent(inout) :: plan
    end function
  end interface

contains

  subroutine create_from_dims(plan, family, comm, precision, effort, executor, error_code, dims, kinds)
    class(dtfft_plan_t), intent(inout) :: plan
    integer(c_int), intent(in) :: family
    integer, intent(in), optional :: comm
    type(dtfft_precision_t), intent(in), optional :: precision
    type(dtfft_effort_t), intent(in), optional :: effort
    type(dtfft_executor_t), intent(in), optional :: executor
    integer(c_int32_t), intent(out), optional :: error_code
    integer(c_int32_t), intent(in) :: dims(:)
    type(dtfft_r2r_kind_t), intent(in), optional :: kinds(:)
    call create(plan, family, comm, precision, effort, executor, error_code, DTFFT_SUCCESS, dims, kinds)
  end subroutine

  subroutine create_from_pencil(plan, family, comm, precision, effort, executor, error_code, pencil, kinds)
    class(dtfft_plan_t), intent(inout) :: plan
    integer(c_int), intent(in) :: family
    integer, intent(in), optional :: comm
    type(dtfft_precision_t), intent(in), optional :: precision
    type(dtfft_effort_t), intent(in), optional :: effort
    type(dtfft_executor_t), intent(in), optional :: executor
    integer(c_int32_t), intent(out), optional :: error_code
    type(dtfft_pencil_t), intent(in) :: pencil
    type(dtfft_r2r_kind_t), intent(in), optional :: kinds(:)
    integer(c_int32_t) :: refusal
    if (.not. (allocated(pencil%starts) .and. allocated(pencil%counts))) then
      refusal = DTFFT_ERROR_PENCIL_NOT_INITIALIZED
    else if (size(pencil%starts) /= size(pencil%counts)) then
      refusal = DTFFT_ERROR_PENCIL_ARRAYS_SIZE_MISMATCH
    else if (all(size(pencil%counts) /= [2, 3])) then
      refusal = DTFFT_ERROR_PENCIL_ARRAYS_INVALID_SIZES
    else
      call create(plan, family, comm, precision, effort, executor, error_code, DTFFT_SUCCESS, pencil%counts, kinds, &
                  pencil%starts)
      return
    end if
    call create(plan, family, comm, precision, effort, executor, error_code, refusal, [integer(c_int32_t) ::])
  end subroutine

  ! Without `starts`, `counts` is the whole array's shape.
  subroutine create(plan, family, comm, precision, effort, executor, error_code, refusal, counts, kinds, starts)
    class(dtfft_plan_t), intent(inout) :: plan
    integer(c_int), intent(in) :: family, refusal
    integer, intent(in), optional :: comm
    type(dtfft_precision_t), intent(in), optional :: precision
    type(dtfft_effort_t), intent(in), optional :: effort
    type(dtfft_executor_t), intent(in), optional :: executor
    integer(c_int32_t), intent(out), optional :: error_code
    integer(c_int32_t), intent(in) :: counts(:)
    type(dtfft_r2r_kind_t), intent(in), optional :: kinds(:)
    integer(c_int32_t), intent(in), optional :: starts(:)
    integer(c_int), parameter :: NO_KIND = 0
    integer(c_int32_t), target :: three_starts(3)
    integer(c_int), target :: kind_numbers(3), comm_handle
    type(c_ptr) :: starts_address, kinds_address, comm_address
    integer(c_int) :: choices(3), status, i
    choices = [DTFFT_DOUBLE%val, DTFFT_ESTIMATE%val, DTFFT_EXECUTOR_NONE%val]
    if (present(precision)) choices(1) = precision%val
    if (present(effort)) choices(2) = effort%val
    if (present(executor)) choices(3) = executor%val
    starts_address = c_null_ptr
    kinds_address = c_null_ptr
    comm_address = c_null_ptr
    if (present(starts)) then
      three_starts = padded(starts, 0)
      starts_address = c_loc(three_starts)
    end if
    if (present(kinds)) then
      ! The library refuses the padding of a list that is too short.
      kind_numbers = padded([(kinds(i)%val, i=1, size(kinds))], NO_KIND)
      if (size(kinds) > 0) kinds_address = c_loc(kind_numbers)
    end if
    if (present(comm)) then
      comm_handle = comm
      comm_address = c_loc(comm_handle)
    end if
    status = c_create(family, size(counts, kind=c_size_t), starts_address, padded(counts, 1), kinds_address, &
                      comm_address, choices(1), choices(2), choices(3), refusal, plan%gridloom_handle)
    call report_status(status, "create", error_code)
  end subroutine

  pure function padded(list, filler)
    integer(c_int32_t), intent(in) :: list(:), filler
    integer(c_int32_t) :: padded(3)
    padded = reshape(list, [3], pad=[filler])
  end function
end module

#define NAME gridloom_dtfft_c2c
#define PLAN dtfft_plan_c2c_t
#define FAMILY C2C
#include "create.inc"

#define NAME gridloom_dtfft_r2c
#define PLAN dtfft_plan_r2c_t
#define FAMILY R2C
#include "create.inc"

#define NAME gridloom_dtfft_r2r
#define PLAN dtfft_plan_r2r_t
#define FAMILY R2R
#define KINDS
#include "create.inc"
