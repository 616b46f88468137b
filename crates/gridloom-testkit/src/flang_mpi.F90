! As much of the modules mpi and mpi_f08 as the tests use. Debian builds the real ones only for gfortran.
module mpi
  implicit none
#ifdef OpenMpi
  ! The rest of mpif.h has types of 16 bytes a part, which Debian's flang lacks.
  include "mpif-config.h"
  include "mpif-constants.h"
  include "mpif-handles.h"
#else
  include "mpif.h"
#endif
end module

module mpi_f08
  use, intrinsic :: iso_c_binding, only: c_int
  use mpi, only: world => MPI_COMM_WORLD, none => MPI_COMM_NULL
  implicit none
  private :: c_int, world, none

  type, bind(c) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type
  type(MPI_Comm), parameter :: MPI_COMM_WORLD = MPI_Comm(world), MPI_COMM_NULL = MPI_Comm(none)

  ! The type is one integer, so mpif.h's subroutines take it as it is.
  external :: MPI_Comm_rank, MPI_Comm_split, MPI_Comm_free, MPI_Cart_create, MPI_Graph_create, MPI_Intercomm_create

  interface
    subroutine init(status) bind(c, name="mpi_init_")
      import
      integer(c_int), intent(out) :: status
    end subroutine
  end interface
  procedure(init), bind(c, name="mpi_finalize_") :: finalize
  private :: init, finalize

contains

  subroutine MPI_Init(ierror)
    integer, intent(out), optional :: ierror
    integer :: status
    call init(status)
    if (present(ierror)) ierror = status
  end subroutine

  subroutine MPI_Finalize(ierror)
    integer, intent(out), optional :: ierror
    integer :: status
    call finalize(status)
    if (present(ierror)) ierror = status
  end subroutine
end module
