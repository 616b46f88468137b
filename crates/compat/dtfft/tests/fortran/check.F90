! What the Fortran tests share: checks, communicators, and transforms as their defining sums. The tests are written for
! 4 ranks.
#include "check.inc"
module check
  use, intrinsic :: iso_fortran_env
  use MPI_MODULE
  use dtfft
  implicit none

  real(real64), parameter :: PI = acos(-1.0_real64)
  type(dtfft_r2r_kind_t), parameter :: FOURIER(3) = dtfft_r2r_kind_t(0)
  integer(int32), parameter :: SHAPE_3D(3) = [6, 5, 7]
  integer :: rank = 0, ierror
  integer(int32) :: code

contains

  subroutine begin()
    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  end subroutine

  subroutine expect_at(holds, line)
    logical, intent(in) :: holds
    integer, intent(in) :: line
    if (holds) return
    write (error_unit, *) "rank", rank, "fails in line", line
    error stop 2
  end subroutine

  subroutine expect_code_at(got, expected, line)
    integer(int32), intent(in) :: got, expected
    integer, intent(in) :: line
    if (got /= expected) write (error_unit, *) "code", got, "instead of", expected
    call expect_at(got == expected, line)
  end subroutine

  COMMUNICATOR function cartesian(grid) result(comm)
    integer, intent(in) :: grid(:)
    logical :: periodic(size(grid))
    periodic = .false.
    call MPI_Cart_create(MPI_COMM_WORLD, size(grid), grid, periodic, .false., comm, ierror)
  end function

  ! This rank's part of SHAPE_3D as 2 x 1 x 2 bricks.
  type(dtfft_pencil_t) function brick()
    brick = dtfft_pencil_t(starts=[3*mod(rank, 2), 0, 3*(rank/2)], counts=[3, 5, 3 + rank/2])
  end function

  ! The number in the whole array, from 1, of each of a pencil's points.
  function numbers(pencil, dims)
    type(dtfft_pencil_t), intent(in) :: pencil
    integer(int32), intent(in) :: dims(:)
    integer :: numbers(pencil%size), i, place, axis
    numbers = 1
    do place = 1, pencil%ndims
      axis = mod(pencil%dim + place - 2, size(dims)) + 1
      do i = 1, size(numbers)
        numbers(i) = numbers(i) + product(dims(:axis - 1))* &
                     (pencil%starts(place) + mod((i - 1)/product(pencil%counts(:place - 1)), pencil%counts(place)))
      end do
    end do
  end function

  elemental complex(real64) function sample(number)
    integer, intent(in) :: number
    sample = cmplx(sin(0.7_real64*number**2), cos(1.3_real64*number), real64)
  end function

  ! What point j of n adds to mode k, unnormalized as in FFTW's manual.
  complex(real64) function weight(kind, n, j, k)
    type(dtfft_r2r_kind_t), intent(in) :: kind
    integer, intent(in) :: n, j, k
    weight = exp(cmplx(0, -2*PI*j*k/n, real64))
    if (kind == DTFFT_DCT_1) weight = merge(1, 2, j == 0 .or. j == n - 1)*cos(PI*j*k/(n - 1))
    if (kind == DTFFT_DCT_2) weight = 2*cos(PI*(j + 0.5)*k/n)
    if (kind == DTFFT_DCT_3) weight = merge(1, 2, j == 0)*cos(PI*j*(k + 0.5)/n)
    if (kind == DTFFT_DCT_4) weight = 2*cos(PI*(j + 0.5)*(k + 0.5)/n)
    if (kind == DTFFT_DST_1) weight = 2*sin(PI*(j + 1)*(k + 1)/(n + 1))
    if (kind == DTFFT_DST_2) weight = 2*sin(PI*(j + 0.5)*(k + 1)/n)
    if (kind == DTFFT_DST_3) weight = merge(1, 2, j == n - 1)*sin(PI*(j + 1)*(k + 0.5)/n)
    if (kind == DTFFT_DST_4) weight = 2*sin(PI*(j + 0.5)*(k + 0.5)/n)
  end function

  ! A pencil's part of the transform of the samples, or of their real parts.
  function modes(pencil, dims, kinds, is_real)
    type(dtfft_pencil_t), intent(in) :: pencil
    integer(int32), intent(in) :: dims(:)
    type(dtfft_r2r_kind_t), intent(in) :: kinds(:)
    logical, intent(in) :: is_real
    complex(real64) :: modes(pencil%size), values(product(dims)), sums(product(dims))
    integer :: axis, stride, i, j, k
    values = sample([(i, i=1, size(values))])
    if (is_real) values = real(values, real64)
    do axis = 1, size(dims)
      stride = product(dims(:axis - 1))
      do i = 1, size(values)
        k = mod((i - 1)/stride, dims(axis))
        sums(i) = sum([(weight(kinds(axis), dims(axis), j, k)*values(i + (j - k)*stride), j=0, dims(axis) - 1)])
      end do
      values = sums
    end do
    modes = values(numbers(pencil, dims))
  end function
end module
