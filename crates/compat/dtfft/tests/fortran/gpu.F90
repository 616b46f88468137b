! A plan on device memory, in the program's own stream, without CUDA Fortran.
#include "check.inc"
program gpu
  use, intrinsic :: iso_c_binding
  use check
  implicit none
  interface
    integer(c_int) function cuInit(flags) bind(c, name="cuInit")
      import
      integer(c_int), value :: flags
    end function
    integer(c_int) function retain(context, device) bind(c, name="cuDevicePrimaryCtxRetain")
      import
      type(c_ptr), intent(out) :: context
      integer(c_int), value :: device
    end function
    integer(c_int) function set_current(context) bind(c, name="cuCtxSetCurrent")
      import
      type(c_ptr), value :: context
    end function
    integer(c_int) function create_stream(stream, flags, priority) bind(c, name="cuStreamCreateWithPriority")
      import
      integer(c_intptr_t), intent(out) :: stream
      integer(c_int), value :: flags, priority
    end function
    integer(c_int) function copy(to, from, bytes, stream) bind(c, name="cuMemcpyAsync")
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
      integer(c_intptr_t), value :: stream
    end function
    integer(c_int) function synchronize(stream) bind(c, name="cuStreamSynchronize")
      import
      integer(c_intptr_t), value :: stream
    end function
  end interface
  type(dtfft_plan_c2c_t) :: plan
  type(dtfft_pencil_t) :: x, z
  type(dtfft_stream_t) :: own
  type(c_ptr) :: context
  integer(c_intptr_t) :: stream, reported
  complex(real64), pointer, contiguous :: a(:), b(:)
  complex(real64), target :: host(210)

  call begin()
  EXPECT(cuInit(0) == 0)
  EXPECT(retain(context, 0) == 0)
  EXPECT(set_current(context) == 0)
  EXPECT(create_stream(stream, 1, 0) == 0)
  call dtfft_set_config(dtfft_config_t(platform=DTFFT_PLATFORM_CUDA, stream=dtfft_stream_t(stream)))
  call plan%create(SHAPE_3D, executor=DTFFT_EXECUTOR_CUFFT)
  call plan%get_stream(reported)
  call plan%get_stream(stream=own)
  EXPECT(all([reported, dtfft_get_cuda_stream(own)] == stream))
  EXPECT(plan%get_platform() == DTFFT_PLATFORM_CUDA)

  x = plan%get_pencil(DTFFT_LAYOUT_X_PENCILS)
  z = plan%get_pencil(DTFFT_LAYOUT_Z_PENCILS)
  call plan%mem_alloc(420_int64, a)
  call plan%mem_alloc(plan%get_alloc_size(), b)
  host(:x%size) = sample(numbers(x, SHAPE_3D))
  EXPECT(copy(c_loc(a), c_loc(host), 16*x%size, stream) == 0)
  call plan%execute(a, b, DTFFT_EXECUTE_FORWARD)
  EXPECT(copy(c_loc(host), c_loc(b), 16*z%size, stream) == 0)
  EXPECT(synchronize(stream) == 0)
  EXPECT(all(abs(host(:z%size) - modes(z, SHAPE_3D, FOURIER, .false.)) < 1e-11))

  call plan%execute(host, b, DTFFT_EXECUTE_FORWARD, error_code=code); GOT(DTFFT_ERROR_NOT_DEVICE_PTR)
  call plan%execute(a(::2), b, DTFFT_EXECUTE_FORWARD, error_code=code); GOT(DTFFT_ERROR_INVALID_USAGE)
  call plan%mem_free(a)
  call plan%mem_free(b)
  call plan%destroy()
  call MPI_Finalize(ierror)
  if (rank == 0) print "(a)", "checked"
end program
