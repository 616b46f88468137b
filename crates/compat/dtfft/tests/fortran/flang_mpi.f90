! As much of the modules mpi and mpi_f08 as the tests use. Debian builds the real ones only for gfortran.
module mpi
  implicit none
  include "mpif.h"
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
  external :: MPI_Init, MPI_Finalize, MPI_Comm_rank, MPI_Comm_split, MPI_Comm_free, MPI_Cart_create, &
    MPI_Graph_create, MPI_Intercomm_create
end module
