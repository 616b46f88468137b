! The job that pencils.py starts, with the arguments EDGE ROWS COLUMNS ROUNDS. It takes one set of arrays of
! ELEMENT from x to y to z and back with each library, and prints the seconds of every transpose.
program pencils
  use, intrinsic :: iso_fortran_env, only: dp => real64
  use decomp_2d
  use decomp_2d_constants, only: D2D_LOG_QUIET
  use gridloom
  use mpi
  implicit none
  integer, parameter :: runs_in_a_turn = 5
  character(8), parameter :: libraries(2) = ["gridloom", "2DECOMP "]
  type(gridloom_comm) :: comm
  type(gridloom_plan) :: plan
  ELEMENT(dp), allocatable :: x(:, :, :), y(:, :, :), z(:, :, :)
  real(dp) :: seconds(4)
  integer :: edge, grid(2), round, library, run, step, status

  call MPI_Init(status)
  edge = argument(1)
  grid = [argument(2), argument(3)]
  decomp_log = D2D_LOG_QUIET
  call decomp_2d_init(edge, edge, edge, grid(1), grid(2), complex_pool=.true.)
  call gridloom_comm_from_mpi(MPI_COMM_WORLD, comm)
  call gridloom_plan_pencils(comm, [edge, edge, edge], grid, GRIDLOOM_FLOAT64, plan)
  call gridloom_allocate(plan, GRIDLOOM_X_PENCIL, x)
  call gridloom_allocate(plan, GRIDLOOM_Y_PENCIL, y)
  call gridloom_allocate(plan, GRIDLOOM_Z_PENCIL, z)
  if (any([lbound(x), lbound(y), lbound(z), ubound(x), ubound(y), ubound(z)] &
          /= [xstart, ystart, zstart, xend, yend, zend])) error stop "the boxes differ"

  do library = 1, 2
    x(:, :, :) = numbers(xstart, xend)
    y = 0
    z = 0
    call move(library, 1)
    call move(library, 2)
    if (any(z /= numbers(zstart, zend))) error stop "a wrong value in z"
    x = 0
    y = 0
    call move(library, 3)
    call move(library, 4)
    if (any(x /= numbers(xstart, xend))) error stop "a wrong value in x"
  end do
  do round = 1, argument(4)
    do library = 1, 2
      do run = 1, runs_in_a_turn
        do step = 1, 4
          call MPI_Barrier(MPI_COMM_WORLD, status)
          seconds(step) = MPI_Wtime()
          call move(library, step)
          seconds(step) = MPI_Wtime() - seconds(step)
        end do
        call MPI_Allreduce(MPI_IN_PLACE, seconds, 4, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD, status)
        if (gridloom_comm_rank(comm) == 0) print "(a, 4es12.4)", libraries(library), seconds
      end do
    end do
  end do
  call decomp_2d_finalize()
  call MPI_Finalize(status)

contains

  integer function argument(number)
    integer, intent(in) :: number
    character(12) :: text
    call get_command_argument(number, text)
    read (text, *) argument
  end function

  ! Each point's number in the whole array.
  function numbers(first, last)
    integer, intent(in) :: first(3), last(3)
    ELEMENT(dp), allocatable :: numbers(:, :, :)
    integer :: i, j, k
    allocate (numbers(first(1):last(1), first(2):last(2), first(3):last(3)))
    do concurrent(k=first(3):last(3), j=first(2):last(2), i=first(1):last(1))
      numbers(i, j, k) = i + edge*(j + edge*real(k, dp))
    end do
  end function

  subroutine move(library, step)
    integer, intent(in) :: library, step
    select case (10*library + step)
    case (11); call gridloom_transpose(plan, GRIDLOOM_X_TO_Y, x, y)
    case (12); call gridloom_transpose(plan, GRIDLOOM_Y_TO_Z, y, z)
    case (13); call gridloom_transpose(plan, GRIDLOOM_Z_TO_Y, z, y)
    case (14); call gridloom_transpose(plan, GRIDLOOM_Y_TO_X, y, x)
    case (21); call transpose_x_to_y(x, y)
    case (22); call transpose_y_to_z(y, z)
    case (23); call transpose_z_to_y(z, y)
    case (24); call transpose_y_to_x(y, x)
    end select
  end subroutine
end program
