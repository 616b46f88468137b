! FFTW's Fortran 2003 interface as a micromechanics code uses it: interleaved real fields in place, with a transposed
! spectrum. Some programs run such plans with the legacy interface.
program fortran
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none
  include 'fftw3-mpi.f03'
  integer(c_intptr_t), parameter :: nx = 10, ny = 7, nz = 8, fields = 9, modes = 6, one = 1, zero = 0
  real(c_double), parameter :: pi = acos(-1d0), points = nx*ny*nz
  integer(c_intptr_t) :: length, planes, first_plane, rows, first_row, i, j, k, field
  real(c_double), pointer :: u(:, :, :, :)
  complex(c_double_complex), pointer :: spectrum(:, :, :, :)
  real(c_double), allocatable :: original(:, :, :, :)
  complex(c_float_complex), allocatable :: single(:, :), result(:, :)
  type(c_ptr) :: memory, forward, backward
  integer :: error, rank, comm

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, comm, error)
  call fftw_mpi_init()
  length = fftw_mpi_local_size_many_transposed(3, [nz, ny, modes], fields, zero, zero, comm, &
                                               planes, first_plane, rows, first_row)
  memory = fftw_alloc_complex(int(length, c_size_t))
  call c_f_pointer(memory, u, [fields, 2*modes, ny, planes])
  call c_f_pointer(memory, spectrum, [fields, modes, nz, rows])
  forward = fftw_mpi_plan_many_dft_r2c(3, [nz, ny, nx], fields, zero, zero, u, spectrum, comm, &
                                       FFTW_MEASURE + FFTW_MPI_TRANSPOSED_OUT)
  backward = fftw_mpi_plan_many_dft_c2r(3, [nz, ny, nx], fields, zero, zero, spectrum, u, comm, &
                                        FFTW_MEASURE + FFTW_MPI_TRANSPOSED_IN)

  do concurrent(field=1:fields, i=1:nx, j=1:ny, k=1:planes)
    u(field, i, j, k) = field*cos(2*pi*((i - 1d0)/nx + 2*(j - 1d0)/ny + 3*(first_plane + k - 1d0)/nz))
  end do
  original = u(:, :nx, :, :)
  call fftw_mpi_execute_dft_r2c(forward, u, spectrum)
  do j = 1, rows
    do concurrent(field=1:fields, i=1:modes, k=1:nz)
      if (abs(spectrum(field, i, k, j) - merge(field*points/2, 0d0, i == 2 .and. first_row + j == 3 .and. k == 4)) &
          > 1d-10) error stop "the spectrum is wrong"
    end do
  end do
  call dfftw_execute_dft_c2r(backward, spectrum, u)
  if (any(abs(u(:, :nx, :, :)/points - original) > 1d-12)) error stop "the round trip is wrong"
  call dfftw_destroy_plan(backward)
  call fftw_destroy_plan(forward)
  call fftw_free(memory)

  call fftwf_mpi_init()
  length = fftwf_mpi_local_size_2d(ny, nx, comm, rows, first_row)
  allocate (single(nx, length/nx + one), source=(1., 0.))
  allocate (result, mold=single)
  forward = fftwf_mpi_plan_dft_2d(ny, nx, single, result, comm, FFTW_FORWARD, FFTW_ESTIMATE)
  call fftwf_mpi_execute_dft(forward, single, result)
  if (first_row == 0 .and. rows > 0) result(1, 1) = result(1, 1) - nx*ny
  if (any(abs(result(:, :rows)) > 1e-4)) error stop "the single precision is wrong"
  call fftwf_destroy_plan(forward)
  call fftwf_mpi_gather_wisdom(comm)
  call fftw_mpi_cleanup()
  call MPI_Finalize(error)
  if (rank == 0) print '(a)', "checked"
end program
