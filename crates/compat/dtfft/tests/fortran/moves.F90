! Transposes and reshapes against global indices, and what plans tell of their configuration.
#include "check.inc"
module moves
  use, intrinsic :: iso_c_binding
  use check
  implicit none
  private
  public :: check_moves

contains

  subroutine check_moves()
    call through_all_layouts()
    call other_elements()
    call ranks_without_points()
    call configuration()
    call names()
  end subroutine

  logical function holds(plan, array, layout)
    class(dtfft_plan_t), intent(in) :: plan
    real(real64), intent(in) :: array(:)
    type(dtfft_layout_t), intent(in) :: layout
    type(dtfft_pencil_t) :: pencil
    pencil = plan%get_pencil(layout)
    holds = all(nint(array(:pencil%size)) == numbers(pencil, SHAPE_3D))
  end function

  ! Each step takes another form of the calls.
  subroutine through_all_layouts()
    type(dtfft_plan_r2r_t) :: plan
    type(dtfft_request_t) :: request
    type(dtfft_pencil_t) :: own
    real(real64), target, asynchronous :: a(210), b(210), aux(210)
    own = brick()
    call plan%create(own, comm=MPI_COMM_WORLD)
    a(:own%size) = numbers(own, SHAPE_3D)
    call plan%reshape(a, b, DTFFT_RESHAPE_X_BRICKS_TO_PENCILS)
    EXPECT(holds(plan, b, DTFFT_LAYOUT_X_PENCILS))
    call plan%transpose(b, a, transpose_type=DTFFT_TRANSPOSE_X_TO_Y, aux=aux, error_code=code); DTFFT_CHECK(code)
    EXPECT(holds(plan, a, DTFFT_LAYOUT_Y_PENCILS))
    request = plan%transpose_start(a, b, DTFFT_TRANSPOSE_Y_TO_Z)
    call plan%transpose_end(request)
    EXPECT(holds(plan, b, DTFFT_LAYOUT_Z_PENCILS))
    request = plan%reshape_start(b, a, reshape_type=DTFFT_RESHAPE_Z_PENCILS_TO_BRICKS, aux=aux)
    call plan%reshape_end(request=request, error_code=code); DTFFT_CHECK(code)
    EXPECT(holds(plan, a, DTFFT_LAYOUT_Z_BRICKS))

    b = 0
    call plan%reshape_ptr(c_loc(a), c_loc(b), DTFFT_RESHAPE_Z_BRICKS_TO_PENCILS, c_loc(aux))
    EXPECT(holds(plan, b, DTFFT_LAYOUT_Z_PENCILS))
    call plan%transpose_ptr(c_loc(b), c_loc(a), DTFFT_TRANSPOSE_Z_TO_Y, c_null_ptr, code); DTFFT_CHECK(code)
    EXPECT(holds(plan, a, DTFFT_LAYOUT_Y_PENCILS))
    request = plan%transpose_start_ptr(c_loc(a), c_loc(b), DTFFT_TRANSPOSE_Y_TO_X, c_null_ptr)
    call plan%transpose_end(request)
    EXPECT(holds(plan, b, DTFFT_LAYOUT_X_PENCILS))
    request = plan%reshape_start_ptr(c_loc(b), c_loc(a), DTFFT_RESHAPE_X_PENCILS_TO_BRICKS, c_null_ptr)
    call plan%reshape_end(request)
    EXPECT(holds(plan, a, DTFFT_LAYOUT_X_BRICKS))

    ! The usage guide leaves out aux in these two calls.
    code = -5
    call plan%transpose(b, a, DTFFT_TRANSPOSE_X_TO_Y, code); DTFFT_CHECK(code)
    call plan%transpose_ptr(c_loc(a), c_loc(b), DTFFT_TRANSPOSE_Y_TO_Z, code); DTFFT_CHECK(code)
    EXPECT(holds(plan, b, DTFFT_LAYOUT_Z_PENCILS))
    call plan%destroy()
  end subroutine

  ! A plan without an executor moves any elements of its size.
  subroutine other_elements()
    type :: cell
      integer(int32) :: number, negative
    end type
    type(dtfft_plan_r2r_t) :: plan
    type(dtfft_pencil_t) :: x, z
    integer(int64) :: a(210), b(210)
    type(cell) :: c(210), d(210)
    call plan%create(SHAPE_3D)
    x = plan%get_pencil(DTFFT_LAYOUT_X_PENCILS)
    z = plan%get_pencil(DTFFT_LAYOUT_Z_PENCILS)
    a(:x%size) = numbers(x, SHAPE_3D)
    call plan%execute(a, b, DTFFT_EXECUTE_FORWARD)
    EXPECT(all(b(:z%size) == numbers(z, SHAPE_3D)))
    c(:z%size)%number = numbers(z, SHAPE_3D)
    c(:z%size)%negative = -numbers(z, SHAPE_3D)
    call plan%transpose(c, d, DTFFT_TRANSPOSE_Z_TO_X)
    EXPECT(all(d(:x%size)%number == a(:x%size) .and. d(:x%size)%negative == -a(:x%size)))
    call plan%destroy()
  end subroutine

  subroutine ranks_without_points()
    type(dtfft_plan_c2c_t) :: plan
    type(dtfft_pencil_t) :: x, y
    complex(real32), pointer :: a(:)
    complex(real32), allocatable :: b(:)
    call plan%create([2, 3], precision=DTFFT_SINGLE)
    x = plan%get_pencil(DTFFT_LAYOUT_X_PENCILS)
    y = plan%get_pencil(DTFFT_LAYOUT_Y_PENCILS)
    EXPECT(plan%get_alloc_size() == merge(0, max(2, 3*(rank/2)), rank == 0))
    call plan%mem_alloc(x%size, a)
    allocate (b(y%size))
    a = cmplx(numbers(x, [2, 3]))
    call plan%transpose(a, b, DTFFT_TRANSPOSE_X_TO_Y)
    EXPECT(all(nint(real(b)) == numbers(y, [2, 3])))
    call plan%mem_free(a, code); DTFFT_CHECK(code)
    call plan%destroy()
  end subroutine

  subroutine configuration()
    type(dtfft_plan_r2r_t) :: plan
    type(dtfft_config_t) :: config
    integer(int32), pointer :: list(:)
    integer(int64) :: elements, sizes(8)
    real(real64) :: a(210), b(210)
    type(dtfft_pencil_t) :: own
    call plan%create(SHAPE_3D)
    EXPECT(plan%get_z_slab_enabled())
    EXPECT(plan%get_executor() == DTFFT_EXECUTOR_NONE)
    EXPECT(plan%get_precision() == DTFFT_DOUBLE)
    EXPECT(plan%get_platform() == DTFFT_PLATFORM_HOST)
    EXPECT(plan%get_backend() == DTFFT_BACKEND_ADAPTIVE)
    call plan%get_dims(dims=list)
    EXPECT(all(list == SHAPE_3D))
    call plan%destroy()

    call dtfft_create_config(config)
    config%enable_z_slab = .false.
    config%enable_y_slab = .true.
    call dtfft_set_config(config, code); DTFFT_CHECK(code)
    call plan%create(SHAPE_3D, comm=cartesian([1, 4, 1]))
    call plan%get_grid_dims(list)
    EXPECT(all(list == [1, 4, 1]))
    EXPECT(plan%get_y_slab_enabled())
    EXPECT(.not. plan%get_z_slab_enabled())
    call plan%destroy()

    ! The test that runs this reads both reports.
    config = dtfft_config_t(backend=DTFFT_BACKEND_MPI_P2P_COMPRESSED, reshape_backend=DTFFT_BACKEND_MPI_A2A, &
                            transpose_mode=DTFFT_TRANSPOSE_MODE_UNPACK, access_mode=DTFFT_ACCESS_MODE_READ)
    config%compression_config_transpose%compression_mode = DTFFT_COMPRESSION_MODE_FIXED_ACCURACY
    config%compression_config_transpose%tolerance = 0.125
    call dtfft_set_config(config)
    own = brick()
    call plan%create(own)
    call dtfft_set_config(dtfft_config_t())
    EXPECT(plan%get_backend() == DTFFT_BACKEND_MPI_P2P_COMPRESSED)
    EXPECT(plan%get_reshape_backend() == DTFFT_BACKEND_MPI_A2A)
    a(:own%size) = numbers(own, SHAPE_3D)
    call plan%reshape(a, b, DTFFT_RESHAPE_X_BRICKS_TO_PENCILS)
    call plan%transpose(b, a, DTFFT_TRANSPOSE_X_TO_Y)
    call plan%transpose(a, b, DTFFT_TRANSPOSE_Y_TO_Z)
    EXPECT(holds(plan, b, DTFFT_LAYOUT_Z_PENCILS))
    call plan%report()
    call plan%report_compression(code); DTFFT_CHECK(code)
    call plan%get_local_sizes(alloc_size=elements)
    EXPECT(plan%get_element_size() == 8)
    sizes = [plan%get_alloc_size(), plan%get_aux_size(), plan%get_aux_size_transpose(), plan%get_aux_size_reshape(), &
             plan%get_alloc_bytes(), plan%get_aux_bytes(), plan%get_aux_bytes_transpose(), plan%get_aux_bytes_reshape()]
    EXPECT(all(sizes == elements*[1, 3, 2, 1, 8, 24, 16, 8]))
    call plan%destroy()
  end subroutine

  subroutine names()
    EXPECT(dtfft_get_version() == 302000 .and. DTFFT_VERSION_CODE == 302000)
    EXPECT(dtfft_get_version(major=2, minor=1, patch=5) == 201005)
    EXPECT(dtfft_get_error_string(error_code=DTFFT_SUCCESS) == "Success")
    EXPECT(dtfft_get_precision_string(precision=DTFFT_SINGLE) == "Single")
    EXPECT(dtfft_get_executor_string(executor=DTFFT_EXECUTOR_MKL) == "MKL")
    EXPECT(dtfft_get_backend_string(backend=DTFFT_BACKEND_MPI_A2A) == "MPI_A2A")
    EXPECT(dtfft_get_backend_pipelined(DTFFT_BACKEND_MPI_P2P_PIPELINED))
    EXPECT(.not. dtfft_get_backend_pipelined(DTFFT_BACKEND_MPI_P2P))
    EXPECT(count([DTFFT_DCT_1, DTFFT_DST_1, DTFFT_DCT_1] /= DTFFT_DST_1) == 2)
    EXPECT(dtfft_get_cuda_stream(dtfft_stream_t(stream=48_c_intptr_t)) == 48)
    EXPECT(dtfft_get_cuda_stream(dtfft_stream_t(stream=c_null_ptr)) == 0)
  end subroutine
end module
