! A plan type with its `create`, which is collective. Each use makes a module NAME with the type PLAN. KINDS is defined
! for a plan that takes kinds.
#ifdef KINDS
#define LEADING(extent) extent, kinds
#else
#define LEADING(extent) extent
#endif
module NAME
  use, intrinsic :: iso_fortran_env, only: int32
  use gridloom_dtfft_constants
  use gridloom_dtfft_creation
  use gridloom_dtfft_queries
  use gridloom_dtfft_runs
  implicit none
  private
  public :: PLAN

  type, extends(dtfft_plan_t) :: PLAN
  contains
    procedure, private :: from_dims, from_dims_f08, from_pencil, from_pencil_f08
    generic :: create => from_dims, from_dims_f08, from_pencil, from_pencil_f08
  end type

contains

  subroutine from_dims(self, LEADING(dims), comm, precision, effort, executor, error_code)
    integer(int32), intent(in) :: dims(:)
    integer, intent(in), optional :: comm
#include "create_arguments.inc"
    call create_from_dims(self, FAMILY, comm, precision, effort, executor, error_code, LEADING(dims))
  end subroutine

  subroutine from_dims_f08(self, LEADING(dims), comm, precision, effort, executor, error_code)
    integer(int32), intent(in) :: dims(:)
    type(MPI_Comm), intent(in) :: comm
#include "create_arguments.inc"
    call create_from_dims(self, FAMILY, comm%MPI_VAL, precision, effort, executor, error_code, LEADING(dims))
  end subroutine

  subroutine from_pencil(self, LEADING(pencil), comm, precision, effort, executor, error_code)
    type(dtfft_pencil_t), intent(in) :: pencil
    integer, intent(in), optional :: comm
#include "create_arguments.inc"
    call create_from_pencil(self, FAMILY, comm, precision, effort, executor, error_code, LEADING(pencil))
  end subroutine

  subroutine from_pencil_f08(self, LEADING(pencil), comm, precision, effort, executor, error_code)
    type(dtfft_pencil_t), intent(in) :: pencil
    type(MPI_Comm), intent(in) :: comm
#include "create_arguments.inc"
    call create_from_pencil(self, FAMILY, comm%MPI_VAL, precision, effort, executor, error_code, LEADING(pencil))
  end subroutine
end module
#undef NAME
#undef PLAN
#undef FAMILY
#undef KINDS
#undef LEADING
