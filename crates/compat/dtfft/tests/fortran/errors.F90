! Bad input. In a collective call only rank 1 has it, and all ranks must get its code and be able to go on.
#include "check.inc"
module errors
  use, intrinsic :: iso_c_binding
  use check
  implicit none
  private
  public :: check_errors

contains

  subroutine check_errors()
    call creation()
    call communicators()
    call lifetime()
    call arrays()
    call memory()
    call configuration()
  end subroutine

  subroutine creation()
    type(dtfft_plan_r2r_t) :: plan
    type(dtfft_pencil_t) :: own
    type(dtfft_r2r_kind_t), parameter :: kinds(3) = DTFFT_DCT_2
    integer :: i
    call plan%create([(4, i=1, merge(259, 3, rank == 1))], error_code=code); GOT(DTFFT_ERROR_INVALID_N_DIMENSIONS)
    call plan%create([4, merge(0, 4, rank == 1)], error_code=code); GOT(DTFFT_ERROR_INVALID_DIMENSION_SIZE)
    call plan%create([4, merge(5, 4, rank == 1)], error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    call plan%create(SHAPE_3D, executor=DTFFT_EXECUTOR_FFTW3, error_code=code); GOT(DTFFT_ERROR_MISSING_R2R_KINDS)
    call plan%create(SHAPE_3D, kinds(:merge(2, 3, rank == 1)), executor=DTFFT_EXECUTOR_FFTW3, error_code=code)
    GOT(DTFFT_ERROR_INVALID_R2R_KINDS)
    if (rank /= 1) own = brick()
    call plan%create(own, error_code=code); GOT(DTFFT_ERROR_PENCIL_NOT_INITIALIZED)
    if (rank == 1) own = dtfft_pencil_t([3, 0], [3, 5, 3])
    call plan%create(own, error_code=code); GOT(DTFFT_ERROR_PENCIL_ARRAYS_SIZE_MISMATCH)
    if (rank == 1) own = dtfft_pencil_t([3], [3])
    call plan%create(own, error_code=code); GOT(DTFFT_ERROR_PENCIL_ARRAYS_INVALID_SIZES)
    if (rank == 1) own = dtfft_pencil_t([3, 0, 0], [3, -5, 3])
    call plan%create(own, error_code=code); GOT(DTFFT_ERROR_PENCIL_INVALID_COUNTS)
    if (rank == 1) own = dtfft_pencil_t([2, 0, 0], [4, 5, 3])
    call plan%create(own, error_code=code); GOT(DTFFT_ERROR_PENCIL_OVERLAP)
    call plan%report(code); GOT(DTFFT_ERROR_PLAN_NOT_CREATED)
  end subroutine

  subroutine communicators()
    type(dtfft_plan_c2c_t) :: plan
    COMMUNICATOR :: half, other
    call plan%create(SHAPE_3D, MPI_COMM_NULL, error_code=code); GOT(DTFFT_ERROR_INVALID_COMM_TYPE)
    call plan%create(SHAPE_3D, cartesian([2, 1, 2]), error_code=code); GOT(DTFFT_ERROR_INVALID_COMM_FAST_DIM)
    call plan%create(SHAPE_3D, cartesian([1, 1, 2, 2]), error_code=code); GOT(DTFFT_ERROR_INVALID_COMM_DIMS)
    call MPI_Graph_create(MPI_COMM_WORLD, 4, [1, 2, 3, 4], [1, 0, 3, 2], .false., other, ierror)
    call plan%create(SHAPE_3D, other, error_code=code); GOT(DTFFT_ERROR_INVALID_COMM_TYPE)
    call MPI_Comm_split(MPI_COMM_WORLD, rank/2, rank, half, ierror)
    call MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 2 - 2*(rank/2), 0, other, ierror)
    call plan%create(SHAPE_3D, other, error_code=code); GOT(DTFFT_ERROR_INVALID_COMM_TYPE)
  end subroutine

  subroutine lifetime()
    type(dtfft_plan_r2r_t) :: plans(2), copy
    type(dtfft_request_t) :: request, unused
    type(dtfft_pencil_t) :: pencil
    integer(int32), pointer :: dims(:)
    integer(int32) :: short(2)
    real(real64), target, asynchronous :: a(210), b(210)
    a = 0
    call plans(1)%execute(a, b, DTFFT_EXECUTE_FORWARD, error_code=code); GOT(DTFFT_ERROR_PLAN_NOT_CREATED)
    call plans(1)%get_dims(dims, code); GOT(DTFFT_ERROR_PLAN_NOT_CREATED)
    EXPECT(.not. associated(dims))
    call plans(1)%create(SHAPE_3D)
    call plans(merge(1, 2, rank == 1))%create([4, 4], error_code=code); GOT(DTFFT_ERROR_PLAN_IS_CREATED)
    call plans(1)%get_local_sizes(in_counts=short, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    call plans(1)%get_local_sizes(error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    pencil = plans(1)%get_pencil(DTFFT_LAYOUT_X_BRICKS, code); GOT(DTFFT_ERROR_INVALID_LAYOUT)
    EXPECT(pencil%size == 0)

    request = plans(1)%transpose_start(a, b, DTFFT_TRANSPOSE_X_TO_Z)
    unused = plans(1)%transpose_start(a, b, DTFFT_TRANSPOSE_X_TO_Z, error_code=code); GOT(DTFFT_ERROR_TRANSPOSE_ACTIVE)
    call plans(1)%transpose_end(unused, code); GOT(DTFFT_ERROR_INVALID_REQUEST)
    call plans(1)%transpose_end(request)
    call plans(1)%transpose_end(request, code); GOT(DTFFT_ERROR_INVALID_REQUEST)

    ! Without error_code, these errors are only printed.
    EXPECT(plans(1)%get_aux_size_reshape() == 0)
    call plans(1)%report_compression()
    call plans(2)%destroy()

    copy = plans(1)
    call plans(1)%destroy()
    call plans(1)%destroy(code); GOT(DTFFT_ERROR_PLAN_NOT_CREATED)
    call copy%transpose(a(::2), b, DTFFT_TRANSPOSE_X_TO_Y, error_code=code); GOT(DTFFT_ERROR_PLAN_NOT_CREATED)
    call copy%create([4, 4])
    call copy%destroy(code); GOT(DTFFT_SUCCESS)
  end subroutine

  subroutine arrays()
    type(dtfft_plan_r2c_t) :: plan
    type(dtfft_request_t) :: request
    type(dtfft_pencil_t) :: x, z
    type(dtfft_execute_t), parameter :: FORWARD = DTFFT_EXECUTE_FORWARD
    real(real64), target :: a(420)
    complex(real64), target :: b(210)
    real(real32) :: single(420)
    integer(int64) :: whole(210)
    type(c_ptr) :: address
    integer :: lack, i
    call plan%create(SHAPE_3D, executor=DTFFT_EXECUTOR_FFTW3)
    x = plan%get_pencil(DTFFT_LAYOUT_X_PENCILS)
    z = plan%get_pencil(DTFFT_LAYOUT_Z_PENCILS)
    a(:x%size) = real(sample(numbers(x, SHAPE_3D)))
    b = 9
    lack = merge(1, 0, rank == 1)
    call plan%execute(a(:x%size - lack), b, FORWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    call plan%execute(a, b(:z%size - lack), FORWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    call plan%execute(a, a(211 - 209*lack:), FORWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    address = c_loc(a)
    if (rank == 1) then
      call plan%execute(single, b, FORWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
      call plan%execute(whole, b, FORWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
      call plan%execute(address, b, FORWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
      call plan%execute(a(2:1), b, FORWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
      call plan%execute(a, b, DTFFT_EXECUTE_BACKWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    else
      do i = 1, 5
        call plan%execute(a, b, FORWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
      end do
    end if
    request = plan%transpose_start(a(::merge(2, 1, rank == 1)), b, DTFFT_TRANSPOSE_X_TO_Y, error_code=code)
    GOT(DTFFT_ERROR_INVALID_USAGE)
    call plan%transpose(b, b, DTFFT_TRANSPOSE_X_TO_Y, code); GOT(DTFFT_ERROR_INPLACE_TRANSPOSE)
    call plan%execute(a, b, FORWARD, a, code); GOT(DTFFT_ERROR_INVALID_AUX)
    call plan%reshape(a, b, DTFFT_RESHAPE_X_BRICKS_TO_PENCILS, error_code=code); GOT(DTFFT_ERROR_RESHAPE_NOT_SUPPORTED)
    EXPECT(.not. any(abs(b - 9) > 0))
    call plan%execute(a(:x%size), b(:z%size), FORWARD)
    EXPECT(all(abs(b(:z%size) - modes(z, SHAPE_3D, FOURIER, .true.)) < 1e-11))
    call plan%destroy()
  end subroutine

  subroutine memory()
    type(dtfft_plan_r2r_t) :: plan
    real(real64), pointer :: list(:), box(:, :, :)
    real(real64), target :: own(210)
    type(c_ptr) :: small
    call plan%mem_alloc(8_int64, list, error_code=code); GOT(DTFFT_ERROR_PLAN_NOT_CREATED)
    call plan%create(SHAPE_3D)
    call plan%mem_alloc(0_int64, list, error_code=code); GOT(DTFFT_ERROR_INVALID_ALLOC_BYTES)
    call plan%mem_alloc(-8_int64, box, [1, 1, 1], error_code=code); GOT(DTFFT_ERROR_INVALID_ALLOC_BYTES)
    call plan%mem_alloc(2_int64**61 + 1, list, error_code=code); GOT(DTFFT_ERROR_ALLOC_FAILED)
    call plan%mem_alloc(7_int64, box, [2, 2, 2], error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    call plan%mem_alloc(8_int64, box, [2, 2], error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    call plan%mem_alloc(8_int64, box, [2, 2, 2], [0, 0], code); GOT(DTFFT_ERROR_INVALID_USAGE)
    EXPECT(.not. (associated(list) .or. associated(box)))
    call plan%mem_free(box, code); GOT(DTFFT_ERROR_INVALID_USAGE)
    list => own
    call plan%mem_free(list, code); GOT(DTFFT_ERROR_FREE_FAILED)
    small = plan%mem_alloc_ptr(merge(8_int64, 1680_int64, rank == 1))
    call plan%execute_ptr(c_loc(own), small, DTFFT_EXECUTE_FORWARD, c_null_ptr, code); GOT(DTFFT_ERROR_INVALID_USAGE)
    call plan%mem_free_ptr(small)
    call plan%mem_free_ptr(small, code); GOT(DTFFT_ERROR_FREE_FAILED)
    call plan%destroy()
  end subroutine

  subroutine configuration()
    type(dtfft_plan_c2c_t) :: plan
    type(dtfft_config_t) :: config
    call dtfft_set_config(dtfft_config_t(n_measure_iters=0), code); GOT(DTFFT_ERROR_INVALID_MEASURE_ITERS)
    call dtfft_set_config(dtfft_config_t(n_measure_warmup_iters=-1), code)
    GOT(DTFFT_ERROR_INVALID_MEASURE_WARMUP_ITERS)
    config%compression_config_reshape = dtfft_compression_config_t(compression_mode=DTFFT_COMPRESSION_MODE_FIXED_RATE)
    call dtfft_set_config(config, code); GOT(DTFFT_ERROR_COMPRESSION_INVALID_RATE)
    config%compression_config_reshape%rate = 16
    config%enable_datatype_backend = .false.
    call dtfft_set_config(config)
    call plan%create(SHAPE_3D, effort=DTFFT_PATIENT, error_code=code); GOT(DTFFT_ERROR_BACKENDS_DISABLED)
    call dtfft_set_config(dtfft_config_t(enable_z_slab=rank /= 1))
    call plan%create(SHAPE_3D, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
    call dtfft_set_config(dtfft_config_t())
  end subroutine
end module
