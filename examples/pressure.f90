! A channel's pressure: laplace(p) = f by second differences of spacing 1, periodic in x and y, with no flux
! through the walls in z. The solver writes into an array with ghosts, and the stencil then checks the result.
program pressure
  use, intrinsic :: iso_fortran_env, only: dp => real64
  use gridloom
  use mpi_f08
  implicit none
  integer, parameter :: n(3) = [32, 24, 20]
  type(gridloom_comm) :: comm
  type(gridloom_layout) :: layout
  type(gridloom_options) :: options, halo_options
  type(gridloom_plan) :: poisson, halo
  type(gridloom_box) :: in
  real(dp), allocatable :: f(:, :, :), p(:, :, :)
  real(dp) :: squares(1), error
  integer :: i, j, k

  call MPI_Init()
  call gridloom_comm_from_mpi(MPI_COMM_WORLD, comm)
  call gridloom_layout_split(comm, n, [1, gridloom_comm_size(comm), 1], layout)
  call gridloom_layout_set_ghosts(layout, [1, 1, 1], [1, 1, 1])
  call gridloom_options_set(options, "layout", layout)
  call gridloom_options_set(options, "lengths", n)
  call gridloom_options_set(options, "boundaries", "periodic,periodic,neumann")
  call gridloom_options_set(options, "stencil", "differences")
  call gridloom_plan_poisson(comm, n, GRIDLOOM_FLOAT64, poisson, options)
  call gridloom_options_set(halo_options, "periodic", [.true., .true., .false.])
  call gridloom_plan_halo(comm, layout, GRIDLOOM_FLOAT64, halo, halo_options)

  in = gridloom_plan_box(poisson, GRIDLOOM_INPUT)
  call gridloom_allocate(poisson, GRIDLOOM_INPUT, f)
  call gridloom_allocate(poisson, GRIDLOOM_OUTPUT, p)
  ! Any source will do whose mean is zero.
  do concurrent(i=1:n(1), j=in%first(2):in%last(2), k=1:n(3))
    f(i, j, k) = (i - (n(1) + 1)/2.0_dp)*cos(real(j*k, dp))/n(1)
  end do

  call gridloom_forward(poisson, f, p)

  call gridloom_update(halo, p)
  p(:, :, 0) = p(:, :, 1)
  p(:, :, n(3) + 1) = p(:, :, n(3))
  do concurrent(i=1:n(1), j=in%first(2):in%last(2), k=1:n(3))
    f(i, j, k) = f(i, j, k) + 9*p(i, j, k) - sum(p(i - 1:i + 1, j, k) + p(i, j - 1:j + 1, k) + p(i, j, k - 1:k + 1))
  end do
  squares = sum(f(1:n(1), in%first(2):in%last(2), 1:n(3))**2)
  call gridloom_comm_sum(comm, squares)
  error = sqrt(squares(1)/product(n))
  if (gridloom_comm_rank(comm) == 0) print "(a, es7.1)", "root mean square error: ", error

  call MPI_Finalize()
  if (.not. error < 1e-13_dp) error stop 1
end program
