! Transforms against their definitions, on each kind of array that callers pass.
#include "check.inc"
module transforms
  use, intrinsic :: iso_c_binding
  use check
  implicit none
  private
  public :: check_transforms

  real(real64), parameter :: TOLERANCE = 1e-11_real64

contains

  subroutine check_transforms()
    call complex_on_pointers_with_bounds()
    call real_in_place()
    call real_in_single_precision_on_half_the_ranks()
    call real_to_real([DTFFT_DCT_1, DTFFT_DST_2, DTFFT_DCT_4], 10*10*14)
    call real_to_real([DTFFT_DST_1, DTFFT_DCT_2, DTFFT_DST_3], 14*10*14)
    call real_to_real([DTFFT_DCT_3, DTFFT_DST_4], 12*10)
    call bricks_on_c_pointers()
    call sections()
  end subroutine

  subroutine complex_on_pointers_with_bounds()
    type(dtfft_plan_c2c_t) :: plan
    type(dtfft_pencil_t) :: x, z
    integer(int32) :: starts(3), counts(3), out_starts(3), out_counts(3)
    integer(int64) :: alloc_size
    complex(real64), pointer :: field(:, :, :), aux(:)
    complex(real64), pointer, contiguous :: spectrum(:, :, :)
    call plan%create(SHAPE_3D, executor=DTFFT_EXECUTOR_FFTW3)
    call plan%get_local_sizes(starts, counts, out_starts, out_counts, alloc_size)
    EXPECT(all(starts == [0, 0, max(2*rank - 1, 0)]) .and. all(counts == [6, 5, min(rank + 1, 2)]))
    x = plan%get_pencil(DTFFT_LAYOUT_X_PENCILS)
    z = plan%get_pencil(layout=DTFFT_LAYOUT_Z_PENCILS)
    EXPECT(z%dim == 3 .and. all(z%starts == out_starts) .and. all(z%counts == out_counts))
    call plan%mem_alloc(alloc_size, field, counts)
    call plan%mem_alloc(alloc_size=alloc_size, ptr=spectrum, sizes=out_counts, lbounds=out_starts, error_code=code)
    DTFFT_CHECK(code)
    call plan%mem_alloc(plan%get_aux_size(), aux, lbound=-3)
    EXPECT(all(lbound(field) == 1) .and. all(shape(field) == counts))
    EXPECT(all(lbound(spectrum) == out_starts) .and. all(shape(spectrum) == out_counts))
    EXPECT(lbound(aux, 1) == -3 .and. size(aux) >= alloc_size)

    field = reshape(sample(numbers(x, SHAPE_3D)), counts)
    call plan%execute(field, spectrum, DTFFT_EXECUTE_FORWARD, aux, code); DTFFT_CHECK(code)
    EXPECT(all(abs(pack(spectrum, .true.) - modes(z, SHAPE_3D, FOURIER, .false.)) < TOLERANCE))
    call plan%execute(in=spectrum, out=field, execute_type=DTFFT_EXECUTE_BACKWARD)
    EXPECT(all(abs(pack(field, .true.)/210 - sample(numbers(x, SHAPE_3D))) < TOLERANCE))
    call plan%mem_free(field)
    call plan%mem_free(ptr=spectrum, error_code=code); DTFFT_CHECK(code)
    call plan%mem_free(aux)
    EXPECT(.not. (associated(field) .or. associated(spectrum) .or. associated(aux)))
    call plan%destroy()
  end subroutine

  ! The spectrum is larger than the field's pointer, though not than its memory.
  subroutine real_in_place()
    class(dtfft_plan_t), allocatable :: plan
    type(dtfft_pencil_t) :: x, z
    real(real64), pointer, contiguous :: field(:, :, :)
    complex(real64), pointer :: spectrum(:)
    allocate (dtfft_plan_r2c_t :: plan)
    select type (plan)
    class is (dtfft_plan_r2c_t)
      call plan%create(SHAPE_3D, cartesian([2, 2]), DTFFT_DOUBLE, DTFFT_ESTIMATE, DTFFT_EXECUTOR_MKL, code)
      DTFFT_CHECK(code)
    end select
    x = plan%get_pencil(DTFFT_LAYOUT_X_PENCILS)
    z = plan%get_pencil(DTFFT_LAYOUT_Z_PENCILS)
    EXPECT(all(x%counts == [6, 2 + rank/2, 3 + mod(rank, 2)]))
    call plan%mem_alloc(plan%get_alloc_size(), field, x%counts)
    call c_f_pointer(c_loc(field), spectrum, [z%size])
    field = reshape(real(sample(numbers(x, SHAPE_3D))), shape(field))
    call plan%execute(field, field, DTFFT_EXECUTE_FORWARD)
    EXPECT(all(abs(spectrum - modes(z, SHAPE_3D, FOURIER, .true.)) < TOLERANCE))
    call plan%execute(spectrum, field, DTFFT_EXECUTE_BACKWARD)
    EXPECT(all(abs(pack(field, .true.)/210 - real(sample(numbers(x, SHAPE_3D)))) < TOLERANCE))
    call plan%mem_free(field)
    call plan%destroy()
  end subroutine

  subroutine real_in_single_precision_on_half_the_ranks()
    integer(int32), parameter :: dims(2) = [9, 5]
    type(dtfft_plan_r2c_t) :: plan
    type(dtfft_pencil_t) :: x, y
    COMMUNICATOR :: half
    real(real32), pointer :: field(:, :)
    complex(real32), allocatable :: spectrum(:)
    call MPI_Comm_split(MPI_COMM_WORLD, rank/2, rank, half, ierror)
    call plan%create(dims=dims, comm=half, precision=DTFFT_SINGLE, effort=DTFFT_MEASURE, executor=DTFFT_EXECUTOR_FFTW3)
    call MPI_Comm_free(half, ierror)
    x = plan%get_pencil(DTFFT_LAYOUT_X_PENCILS)
    y = plan%get_pencil(DTFFT_LAYOUT_Y_PENCILS)
    EXPECT(x%ndims == 2 .and. all(x%counts == [9, 2 + mod(rank, 2)]))
    call plan%mem_alloc(x%size, field, x%counts, x%starts)
    EXPECT(all(lbound(field) == x%starts))
    allocate (spectrum(y%size))
    field = reshape(real(sample(numbers(x, dims)), real32), shape(field))
    call plan%execute(field, spectrum, DTFFT_EXECUTE_FORWARD)
    EXPECT(all(abs(spectrum - modes(y, dims, FOURIER, .true.)) < 1e-4))
    call plan%mem_free(field)
    call plan%destroy()
  end subroutine

  ! A round trip multiplies by `period`.
  subroutine real_to_real(kinds, period)
    type(dtfft_r2r_kind_t), intent(in) :: kinds(:)
    integer, intent(in) :: period
    type(dtfft_plan_r2r_t) :: plan
    type(dtfft_pencil_t) :: x, last
    integer(int32) :: dims(size(kinds))
    real(real64) :: a(210), b(210)
    dims = SHAPE_3D(:size(kinds))
    call plan%create(dims, kinds, MPI_COMM_WORLD, executor=DTFFT_EXECUTOR_FFTW3)
    x = plan%get_pencil(DTFFT_LAYOUT_X_PENCILS)
    last = plan%get_pencil(merge(DTFFT_LAYOUT_Z_PENCILS, DTFFT_LAYOUT_Y_PENCILS, size(kinds) == 3))
    a(:x%size) = real(sample(numbers(x, dims)))
    call as_in_fortran_77(plan, a, b)
    EXPECT(all(abs(b(:last%size) - modes(last, dims, kinds, .true.)) < TOLERANCE))
    call plan%execute(b, a, DTFFT_EXECUTE_BACKWARD)
    EXPECT(all(abs(a(:x%size)/period - real(sample(numbers(x, dims)))) < TOLERANCE))
    call plan%destroy()
  end subroutine

  subroutine as_in_fortran_77(plan, a, b)
    class(dtfft_plan_t), intent(inout) :: plan
    real(real64), intent(inout) :: a(*), b(*)
    call plan%execute(a, b(1), DTFFT_EXECUTE_FORWARD)
  end subroutine

  subroutine bricks_on_c_pointers()
    type(dtfft_plan_c2c_t) :: plan
    type(dtfft_pencil_t) :: z
    type(c_ptr) :: a, b
    complex(real64), pointer :: field(:), spectrum(:)
    call dtfft_set_config(dtfft_config_t(enable_fourier_reshape=.true., enable_z_slab=.false.))
    call plan%create(pencil=brick(), executor=DTFFT_EXECUTOR_FFTW3)
    call dtfft_set_config(dtfft_config_t())
    z = plan%get_pencil(DTFFT_LAYOUT_Z_BRICKS)
    EXPECT(z%counts(1) < 7)
    a = plan%mem_alloc_ptr(alloc_bytes=plan%get_alloc_bytes())
    b = plan%mem_alloc_ptr(plan%get_alloc_bytes(), code); DTFFT_CHECK(code)
    call c_f_pointer(a, field, [45 + 15*(rank/2)])
    call c_f_pointer(b, spectrum, [z%size])
    field = sample(numbers(brick(), SHAPE_3D))
    call plan%execute_ptr(a, b, DTFFT_EXECUTE_FORWARD, c_null_ptr)
    EXPECT(all(abs(spectrum - modes(z, SHAPE_3D, FOURIER, .false.)) < TOLERANCE))
    call plan%mem_free_ptr(a, code); DTFFT_CHECK(code)
    call plan%mem_free_ptr(ptr=b)
    call plan%destroy()
  end subroutine

  ! The field is the interior of an array with ghosts, and the spectrum every second element, backwards.
  subroutine sections()
    type(dtfft_plan_c2c_t) :: plan
    type(dtfft_pencil_t) :: x, z
    complex(real64), allocatable :: field(:, :, :)
    complex(real64) :: spectrum(400)
    call plan%create(SHAPE_3D, executor=DTFFT_EXECUTOR_FFTW3)
    x = plan%get_pencil(DTFFT_LAYOUT_X_PENCILS)
    z = plan%get_pencil(DTFFT_LAYOUT_Z_PENCILS)
    allocate (field(0:7, 0:6, x%counts(3)))
    field = 9
    spectrum = 9
    field(1:6, 1:5, :) = reshape(sample(numbers(x, SHAPE_3D)), [6, 5, x%counts(3)])
    call plan%execute(field(1:6, 1:5, :), spectrum(400:1:-2), DTFFT_EXECUTE_FORWARD)
    EXPECT(all(abs(spectrum(400:402 - 2*z%size:-2) - modes(z, SHAPE_3D, FOURIER, .false.)) < TOLERANCE))
    EXPECT(count(abs(spectrum - 9) > 0) == z%size)
    call plan%execute(spectrum(400:1:-2), field(1:6, 1:5, :), DTFFT_EXECUTE_BACKWARD)
    EXPECT(all(abs(pack(field(1:6, 1:5, :), .true.)/210 - sample(numbers(x, SHAPE_3D))) < TOLERANCE))
    EXPECT(count(abs(field - 9) > 0) == x%size)
    call plan%destroy()
  end subroutine
end module
