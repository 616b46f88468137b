! A solver's step as 2DECOMP&FFT's users write it: second differences of a periodic field along x, y and z, each
! in the pencil that holds that axis whole. The sum is checked against the same stencil on an array with ghosts.
program pencils
  use, intrinsic :: iso_fortran_env, only: dp => real64
  use gridloom
  use mpi
  implicit none
  integer, parameter :: nx = 17, ny = 12, nz = 10
  type(gridloom_comm) :: comm
  type(gridloom_plan) :: decomp, halo
  type(gridloom_layout) :: layout
  type(gridloom_options) :: options
  type(gridloom_box) :: x
  real(dp), allocatable, dimension(:, :, :) :: u1, u2, u3, d1, d2, d3, ghosted
  real(dp) :: squares(1), error
  integer :: i, j, k, status

  call MPI_Init(status)
  call gridloom_comm_from_mpi(MPI_COMM_WORLD, comm)
  call gridloom_plan_pencils(comm, [nx, ny, nz], [0, 0], GRIDLOOM_FLOAT64, decomp)  ! decomp_2d_init
  x = gridloom_plan_box(decomp, GRIDLOOM_X_PENCIL)                                  ! xstart and xend
  call gridloom_allocate(decomp, GRIDLOOM_X_PENCIL, u1)                             ! alloc_x, with opt_global
  call gridloom_allocate(decomp, GRIDLOOM_Y_PENCIL, u2)
  call gridloom_allocate(decomp, GRIDLOOM_Z_PENCIL, u3)
  allocate (d1, mold=u1)
  allocate (d2, mold=u2)
  do concurrent(k=x%first(3):x%last(3), j=x%first(2):x%last(2), i=1:nx)
    u1(i, j, k) = sin(real(i*j + k*k, dp))
  end do

  call gridloom_transpose(decomp, GRIDLOOM_X_TO_Y, u1, u2)                          ! transpose_x_to_y
  call gridloom_transpose(decomp, GRIDLOOM_Y_TO_Z, u2, u3)
  allocate (d3, source=difference(u3, 3))
  call gridloom_transpose(decomp, GRIDLOOM_Z_TO_Y, d3, d2)
  call gridloom_transpose(decomp, GRIDLOOM_Y_TO_X, d2 + difference(u2, 2), d1)
  d1(:, :, :) = d1 + difference(u1, 1)

  call gridloom_plan_layout(decomp, GRIDLOOM_X_PENCIL, layout)                      ! update_halo
  call gridloom_layout_set_ghosts(layout, [1, 1, 1], [1, 1, 1])
  call gridloom_options_set(options, "periodic", .true.)
  call gridloom_plan_halo(comm, layout, GRIDLOOM_FLOAT64, halo, options)
  call gridloom_allocate(layout, ghosted)
  ghosted(1:nx, x%first(2):x%last(2), x%first(3):x%last(3)) = u1
  call gridloom_update(halo, ghosted)

  do concurrent(k=x%first(3):x%last(3), j=x%first(2):x%last(2), i=1:nx)
    d1(i, j, k) = d1(i, j, k) + 9*ghosted(i, j, k) &
                  - sum(ghosted(i - 1:i + 1, j, k) + ghosted(i, j - 1:j + 1, k) + ghosted(i, j, k - 1:k + 1))
  end do
  squares = sum(d1**2)
  call gridloom_comm_sum(comm, squares)
  error = sqrt(squares(1)/(nx*ny*nz))
  if (gridloom_comm_rank(comm) == 0) print "(a, es7.1)", "root mean square difference: ", error

  call MPI_Finalize(status)
  if (.not. error < 1e-13_dp) error stop 1

contains

  function difference(u, axis)
    real(dp), intent(in) :: u(:, :, :)
    integer, intent(in) :: axis
    real(dp) :: difference(size(u, 1), size(u, 2), size(u, 3))
    difference = cshift(u, 1, axis) - 2*u + cshift(u, -1, axis)
  end function
end program
