! A program for dtFFT, served by gridloom: it differentiates a periodic field along y in its spectrum.
!
!   mpifort dtfft.f90 $(pkg-config --cflags --libs gridloom-dtfft) && mpirun -n 4 ./a.out
program derivative
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use mpi_f08
  use dtfft
  implicit none
  integer, parameter :: dims(3) = [32, 24, 20]
  real(real64), parameter :: spacing(3) = 2*acos(-1.0_real64)/dims
  type(dtfft_plan_r2c_t) :: plan
  real(real64), pointer :: field(:, :, :)
  complex(real64), pointer :: spectrum(:, :, :)
  integer :: starts(3), counts(3), out_starts(3), out_counts(3), rank, i, j, k
  integer(int64) :: reals
  real(real64) :: error

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call plan%create(dims, comm=MPI_COMM_WORLD, executor=DTFFT_EXECUTOR_FFTW3)

  ! With these lower bounds, the arrays take global indices from 0.
  call plan%get_local_sizes(starts, counts, out_starts, out_counts, reals)
  call plan%mem_alloc(reals, field, counts, lbounds=starts)
  call plan%mem_alloc(reals/2, spectrum, out_counts, lbounds=out_starts)

  do concurrent(i=0:dims(1) - 1, j=lbound(field, 2):ubound(field, 2), k=lbound(field, 3):ubound(field, 3))
    field(i, j, k) = sin(phase(i, j, k))
  end do
  call plan%execute(field, spectrum, DTFFT_EXECUTE_FORWARD)

  ! The spectrum is a Z pencil: z is fastest, then x, then y. Nothing is normalized.
  do j = lbound(spectrum, 3), ubound(spectrum, 3)
    spectrum(:, :, j) = spectrum(:, :, j)*cmplx(0, merge(j, j - dims(2), 2*j < dims(2)), real64)/product(dims)
  end do
  call plan%execute(spectrum, field, DTFFT_EXECUTE_BACKWARD)

  do concurrent(i=0:dims(1) - 1, j=lbound(field, 2):ubound(field, 2), k=lbound(field, 3):ubound(field, 3))
    field(i, j, k) = field(i, j, k) + 5*cos(phase(i, j, k))
  end do
  error = maxval(abs(field))
  call MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
  if (rank == 0) print "(a, es8.1)", "the largest error is", error

  call plan%mem_free(field)
  call plan%mem_free(spectrum)
  call plan%destroy()
  call MPI_Finalize()
  if (.not. error < 1e-9) error stop 1

contains

  pure real(real64) function phase(x, y, z)
    integer, intent(in) :: x, y, z
    phase = sum([3*x, -5*y, 2*z]*spacing)
  end function
end program
