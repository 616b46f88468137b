! A channel's pressure: laplace(p) = f by second differences of spacing 1, periodic in x and y, with no flux
! through the walls in z. The FFT writes into an array with ghosts, and the stencil then checks the result.
program pressure
  use, intrinsic :: iso_fortran_env, only: dp => real64
  use gridloom
  use mpi_f08
  implicit none
  integer, parameter :: n(3) = [32, 24, 20]
  real(dp), parameter :: pi = acos(-1.0_dp)
  type(gridloom_comm) :: comm
  type(gridloom_layout) :: layout
  type(gridloom_options) :: fft_options, halo_options
  type(gridloom_plan) :: fft, halo
  type(gridloom_box) :: in, out
  real(dp), allocatable :: f(:, :, :), p(:, :, :)
  complex(dp), allocatable :: modes(:, :, :)
  real(dp) :: eigenvalue, squares(1), error
  integer :: i, j, k, at(3)

  call MPI_Init()
  call gridloom_comm_from_mpi(MPI_COMM_WORLD, comm)
  call gridloom_layout_split(comm, n, [1, gridloom_comm_size(comm), 1], layout)
  call gridloom_layout_set_ghosts(layout, [1, 1, 1], [1, 1, 1])
  call gridloom_options_set(fft_options, "kinds", "fft,fft,dct2")
  call gridloom_options_set(fft_options, "input", layout)
  call gridloom_plan_fft(comm, n, GRIDLOOM_FLOAT64, fft, fft_options)
  call gridloom_options_set(halo_options, "periodic", [.true., .true., .false.])
  call gridloom_plan_halo(comm, layout, GRIDLOOM_FLOAT64, halo, halo_options)

  in = gridloom_plan_box(fft, GRIDLOOM_INPUT)
  out = gridloom_plan_box(fft, GRIDLOOM_OUTPUT)
  allocate (f(in%lower(1):in%upper(1), in%lower(2):in%upper(2), in%lower(3):in%upper(3)))
  allocate (p, mold=f)
  allocate (modes(out%lower(1):out%upper(1), out%lower(2):out%upper(2), out%lower(3):out%upper(3)))
  ! Any source will do whose mean is zero.
  do concurrent(i=1:n(1), j=in%first(2):in%last(2), k=1:n(3))
    f(i, j, k) = (i - (n(1) + 1)/2.0_dp)*cos(real(j*k, dp))/n(1)
  end do

  call gridloom_forward(fft, f, modes)
  do k = out%lower(3), out%upper(3)
    do j = out%lower(2), out%upper(2)
      do i = out%lower(1), out%upper(1)
        ! The spectrum's dimensions may be the axes in another order.
        at(out%order) = [i, j, k] - 1
        eigenvalue = -4*sum(sin(pi*at/(n*[1, 1, 2]))**2)
        if (any(at > 0)) modes(i, j, k) = modes(i, j, k)/eigenvalue
      end do
    end do
  end do
  call gridloom_backward(fft, modes, p)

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
