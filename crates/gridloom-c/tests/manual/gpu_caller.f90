! Calls the subroutine of docs/gpu.md on device memory. A constant field's spectrum holds only the sum of its points.
program gpu_caller
  use, intrinsic :: iso_c_binding
  use gridloom
  implicit none
  interface
    subroutine transform_on_gpu(comm, field, spectrum)
      import
      type(gridloom_comm), intent(in) :: comm
      type(c_ptr), intent(in) :: field, spectrum
    end subroutine
    integer(c_int) function device_allocate(address, bytes) bind(c, name="cuMemAlloc_v2")
      import
      type(c_ptr), intent(out) :: address
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function queue_copy(to, from, bytes, stream) bind(c, name="cuMemcpyAsync")
      import
      type(c_ptr), value :: to, from, stream
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function synchronize() bind(c, name="cuCtxSynchronize")
      import
    end function
  end interface
  type(gridloom_comm) :: comm
  type(gridloom_options) :: options
  type(gridloom_plan) :: fft
  type(gridloom_box) :: in, out
  type(c_ptr) :: field, spectrum
  real(c_double), allocatable, target :: ones(:)
  complex(c_double), allocatable, target :: modes(:)
  real(c_double) :: total(1)

  ! A plan like the subroutine's gives the sizes of the arrays, and makes a CUDA context current.
  call gridloom_comm_world(comm)
  call gridloom_options_set(options, "device", "cuda")
  call gridloom_plan_fft(comm, [32, 32, 32], GRIDLOOM_FLOAT64, fft, options)
  in = gridloom_plan_box(fft, GRIDLOOM_INPUT)
  out = gridloom_plan_box(fft, GRIDLOOM_OUTPUT)
  allocate (ones(in%len), modes(out%len))
  ones = 1
  if (device_allocate(field, 8*in%len) /= 0) error stop "cannot allocate the field"
  if (device_allocate(spectrum, 16*out%len) /= 0) error stop "cannot allocate the spectrum"
  if (queue_copy(field, c_loc(ones), 8*in%len, c_null_ptr) /= 0) error stop "cannot copy the field"

  call transform_on_gpu(comm, field, spectrum)

  if (queue_copy(c_loc(modes), spectrum, 16*out%len, c_null_ptr) /= 0) error stop "cannot copy the spectrum"
  if (synchronize() /= 0) error stop "cannot wait for the GPU"
  total = sum(abs(modes))
  call gridloom_comm_sum(comm, total)
  if (.not. abs(total(1) - 32**3) < 1d-6) error stop "the spectrum is wrong"
end program
