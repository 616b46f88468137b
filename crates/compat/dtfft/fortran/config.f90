! The configuration of new plans, and CUDA's streams.
module gridloom_dtfft_config
  use, intrinsic :: iso_c_binding
  use gridloom_dtfft_constants
  use gridloom_dtfft_errors
  implicit none
  private
  public :: dtfft_config_t, dtfft_compression_config_t, dtfft_stream_t, dtfft_create_config, dtfft_set_config, &
    dtfft_get_cuda_stream

  !> A cudaStream_t. Its constructor takes a type(c_ptr), or CUDA Fortran's integer(cuda_stream_kind).
  type, bind(c) :: dtfft_stream_t
    type(c_ptr) :: stream = c_null_ptr
  end type
  type(dtfft_stream_t), parameter :: NO_STREAM = dtfft_stream_t(c_null_ptr)
  interface dtfft_stream_t
    module procedure stream_from_integer
  end interface

  type, bind(c) :: dtfft_compression_config_t
    type(dtfft_compression_lib_t) :: compression_lib = DTFFT_COMPRESSION_LIB_ZFP
    type(dtfft_compression_mode_t) :: compression_mode = DTFFT_COMPRESSION_MODE_LOSSLESS
    real(c_double) :: rate = -1
    integer(c_int32_t) :: precision = -1
    real(c_double) :: tolerance = -1
  end type

  !> The components are in the order of the arguments of dtFFT's constructor, so Fortran's own constructor serves.
  type :: dtfft_config_t
    logical :: enable_log = .false.
    logical :: enable_z_slab = .true.
    logical :: enable_y_slab = .false.
    integer(c_int32_t) :: n_measure_warmup_iters = 2
    integer(c_int32_t) :: n_measure_iters = 5
    type(dtfft_platform_t) :: platform = DTFFT_PLATFORM_HOST
    type(dtfft_stream_t) :: stream = NO_STREAM
    type(dtfft_backend_t) :: backend = DTFFT_BACKEND_NONE
    type(dtfft_backend_t) :: reshape_backend = DTFFT_BACKEND_NONE
    logical :: enable_datatype_backend = .true.
    logical :: enable_mpi_backends = .false.
    logical :: enable_pipelined_backends = .true.
    logical :: enable_rma_backends = .true.
    logical :: enable_fused_backends = .true.
    logical :: enable_nccl_backends = .true.
    logical :: enable_nvshmem_backends = .true.
    logical :: enable_kernel_autotune = .false.
    logical :: enable_fourier_reshape = .false.
    type(dtfft_transpose_mode_t) :: transpose_mode = DTFFT_TRANSPOSE_MODE_PACK
    type(dtfft_access_mode_t) :: access_mode = DTFFT_ACCESS_MODE_WRITE
    logical :: enable_compressed_backends = .false.
    type(dtfft_compression_config_t) :: compression_config_transpose = dtfft_compression_config_t()
    type(dtfft_compression_config_t) :: compression_config_reshape = dtfft_compression_config_t()
  end type

  ! The header's dtfft_config_t.
  type, bind(c) :: c_config
    logical(c_bool) :: switches(13)
    integer(c_int32_t) :: n_measure_warmup_iters, n_measure_iters
    type(dtfft_platform_t) :: platform
    type(dtfft_stream_t) :: stream
    type(dtfft_backend_t) :: backend, reshape_backend
    type(dtfft_transpose_mode_t) :: transpose_mode
    type(dtfft_access_mode_t) :: access_mode
    type(dtfft_compression_config_t) :: compression_config_transpose, compression_config_reshape
  end type

  interface
    integer(c_int) function c_set_config(config) bind(c, name="dtfft_set_config")
      import
      type(c_config), intent(in) :: config
    end function
  end interface

contains

  !> Fills in the default configuration.
  pure subroutine dtfft_create_config(config)
    type(dtfft_config_t), intent(out) :: config
    config = dtfft_config_t()
  end subroutine

  !> Configures the plans that are created afterwards, except where a DTFFT_* variable overrides it.
  subroutine dtfft_set_config(config, error_code)
    type(dtfft_config_t), intent(in) :: config
    integer(c_int32_t), intent(out), optional :: error_code
    type(c_config) :: for_c
    for_c = c_config(logical([config%enable_log, config%enable_z_slab, config%enable_y_slab, &
                              config%enable_datatype_backend, config%enable_mpi_backends, &
                              config%enable_pipelined_backends, config%enable_rma_backends, &
                              config%enable_fused_backends, config%enable_nccl_backends, &
                              config%enable_nvshmem_backends, config%enable_compressed_backends, &
                              config%enable_kernel_autotune, config%enable_fourier_reshape], c_bool), &
                     config%n_measure_warmup_iters, config%n_measure_iters, config%platform, config%stream, &
                     config%backend, config%reshape_backend, config%transpose_mode, config%access_mode, &
                     config%compression_config_transpose, config%compression_config_reshape)
    call report_status(c_set_config(for_c), "dtfft_set_config", error_code)
  end subroutine

  type(dtfft_stream_t) function stream_from_integer(stream) result(converted)
    integer(c_intptr_t), intent(in) :: stream
    converted%stream = transfer(stream, c_null_ptr)
  end function

  !> Returns a stream as CUDA Fortran's integer(cuda_stream_kind).
  integer(c_intptr_t) function dtfft_get_cuda_stream(stream)
    type(dtfft_stream_t), intent(in) :: stream
    dtfft_get_cuda_stream = transfer(stream%stream, 0_c_intptr_t)
  end function
end module
