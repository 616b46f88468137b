! The constants of dtfft_enums.h. Fortran has no templates, so the preprocessor makes a module for each enumeration,
! and their operators merge.

#define NAME gridloom_dtfft_execute_t
#define ENUMERATION dtfft_execute_t
#include "enum.inc"

#define NAME gridloom_dtfft_transpose_t
#define ENUMERATION dtfft_transpose_t
#include "enum.inc"

#define NAME gridloom_dtfft_reshape_t
#define ENUMERATION dtfft_reshape_t
#include "enum.inc"

#define NAME gridloom_dtfft_layout_t
#define ENUMERATION dtfft_layout_t
#include "enum.inc"

#define NAME gridloom_dtfft_precision_t
#define ENUMERATION dtfft_precision_t
#include "enum.inc"

#define NAME gridloom_dtfft_effort_t
#define ENUMERATION dtfft_effort_t
#include "enum.inc"

#define NAME gridloom_dtfft_executor_t
#define ENUMERATION dtfft_executor_t
#include "enum.inc"

#define NAME gridloom_dtfft_r2r_kind_t
#define ENUMERATION dtfft_r2r_kind_t
#include "enum.inc"

#define NAME gridloom_dtfft_backend_t
#define ENUMERATION dtfft_backend_t
#include "enum.inc"

#define NAME gridloom_dtfft_transpose_mode_t
#define ENUMERATION dtfft_transpose_mode_t
#include "enum.inc"

#define NAME gridloom_dtfft_access_mode_t
#define ENUMERATION dtfft_access_mode_t
#include "enum.inc"

#define NAME gridloom_dtfft_platform_t
#define ENUMERATION dtfft_platform_t
#include "enum.inc"

#define NAME gridloom_dtfft_compression_mode_t
#define ENUMERATION dtfft_compression_mode_t
#include "enum.inc"

#define NAME gridloom_dtfft_compression_lib_t
#define ENUMERATION dtfft_compression_lib_t
#include "enum.inc"

module gridloom_dtfft_constants
  use, intrinsic :: iso_fortran_env, only: int32
  use gridloom_dtfft_execute_t
  use gridloom_dtfft_transpose_t
  use gridloom_dtfft_reshape_t
  use gridloom_dtfft_layout_t
  use gridloom_dtfft_precision_t
  use gridloom_dtfft_effort_t
  use gridloom_dtfft_executor_t
  use gridloom_dtfft_r2r_kind_t
  use gridloom_dtfft_backend_t
  use gridloom_dtfft_transpose_mode_t
  use gridloom_dtfft_access_mode_t
  use gridloom_dtfft_platform_t
  use gridloom_dtfft_compression_mode_t
  use gridloom_dtfft_compression_lib_t
  implicit none
  private :: int32

  !> The release of dtFFT whose interface this is.
  integer(int32), parameter :: DTFFT_VERSION_MAJOR = 3, DTFFT_VERSION_MINOR = 2, DTFFT_VERSION_PATCH = 0
  integer(int32), parameter :: DTFFT_VERSION_CODE = &
    DTFFT_VERSION_MAJOR*100000 + DTFFT_VERSION_MINOR*1000 + DTFFT_VERSION_PATCH

  !> dtfft_get_error_string explains each code.
  integer(int32), parameter :: DTFFT_SUCCESS = 0
  integer(int32), parameter :: DTFFT_ERROR_MPI_FINALIZED = -1
  integer(int32), parameter :: DTFFT_ERROR_PLAN_NOT_CREATED = 1
  integer(int32), parameter :: DTFFT_ERROR_INVALID_TRANSPOSE_TYPE = 2
  integer(int32), parameter :: DTFFT_ERROR_INVALID_N_DIMENSIONS = 3
  integer(int32), parameter :: DTFFT_ERROR_INVALID_DIMENSION_SIZE = 4
  integer(int32), parameter :: DTFFT_ERROR_INVALID_COMM_TYPE = 5
  integer(int32), parameter :: DTFFT_ERROR_INVALID_PRECISION = 6
  integer(int32), parameter :: DTFFT_ERROR_INVALID_EFFORT = 7
  integer(int32), parameter :: DTFFT_ERROR_INVALID_EXECUTOR = 8
  integer(int32), parameter :: DTFFT_ERROR_INVALID_COMM_DIMS = 9
  integer(int32), parameter :: DTFFT_ERROR_INVALID_COMM_FAST_DIM = 10
  integer(int32), parameter :: DTFFT_ERROR_MISSING_R2R_KINDS = 11
  integer(int32), parameter :: DTFFT_ERROR_INVALID_R2R_KINDS = 12
  integer(int32), parameter :: DTFFT_ERROR_R2C_TRANSPOSE_PLAN = 13
  integer(int32), parameter :: DTFFT_ERROR_INPLACE_TRANSPOSE = 14
  integer(int32), parameter :: DTFFT_ERROR_INVALID_AUX = 15
  integer(int32), parameter :: DTFFT_ERROR_INVALID_LAYOUT = 16
  integer(int32), parameter :: DTFFT_ERROR_INVALID_USAGE = 17
  integer(int32), parameter :: DTFFT_ERROR_PLAN_IS_CREATED = 18
  integer(int32), parameter :: DTFFT_ERROR_ALLOC_FAILED = 19
  integer(int32), parameter :: DTFFT_ERROR_FREE_FAILED = 20
  integer(int32), parameter :: DTFFT_ERROR_INVALID_ALLOC_BYTES = 21
  integer(int32), parameter :: DTFFT_ERROR_DLOPEN_FAILED = 22
  integer(int32), parameter :: DTFFT_ERROR_DLSYM_FAILED = 23
  integer(int32), parameter :: DTFFT_ERROR_PENCIL_ARRAYS_SIZE_MISMATCH = 25
  integer(int32), parameter :: DTFFT_ERROR_PENCIL_ARRAYS_INVALID_SIZES = 26
  integer(int32), parameter :: DTFFT_ERROR_PENCIL_INVALID_COUNTS = 27
  integer(int32), parameter :: DTFFT_ERROR_PENCIL_INVALID_STARTS = 28
  integer(int32), parameter :: DTFFT_ERROR_PENCIL_SHAPE_MISMATCH = 29
  integer(int32), parameter :: DTFFT_ERROR_PENCIL_OVERLAP = 30
  integer(int32), parameter :: DTFFT_ERROR_PENCIL_NOT_CONTINUOUS = 31
  integer(int32), parameter :: DTFFT_ERROR_PENCIL_NOT_INITIALIZED = 32
  integer(int32), parameter :: DTFFT_ERROR_INVALID_MEASURE_WARMUP_ITERS = 33
  integer(int32), parameter :: DTFFT_ERROR_INVALID_MEASURE_ITERS = 34
  integer(int32), parameter :: DTFFT_ERROR_INVALID_REQUEST = 35
  integer(int32), parameter :: DTFFT_ERROR_TRANSPOSE_ACTIVE = 36
  integer(int32), parameter :: DTFFT_ERROR_TRANSPOSE_NOT_ACTIVE = 37
  integer(int32), parameter :: DTFFT_ERROR_INVALID_RESHAPE_TYPE = 38
  integer(int32), parameter :: DTFFT_ERROR_RESHAPE_ACTIVE = 39
  integer(int32), parameter :: DTFFT_ERROR_RESHAPE_NOT_ACTIVE = 40
  integer(int32), parameter :: DTFFT_ERROR_INPLACE_RESHAPE = 41
  integer(int32), parameter :: DTFFT_ERROR_INVALID_EXECUTE_TYPE = 43
  integer(int32), parameter :: DTFFT_ERROR_RESHAPE_NOT_SUPPORTED = 44
  integer(int32), parameter :: DTFFT_ERROR_R2C_EXECUTE_CALLED = 45
  integer(int32), parameter :: DTFFT_ERROR_INVALID_CART_COMM = 46
  integer(int32), parameter :: DTFFT_ERROR_INVALID_TRANSPOSE_MODE = 47
  integer(int32), parameter :: DTFFT_ERROR_INVALID_ACCESS_MODE = 48
  integer(int32), parameter :: DTFFT_ERROR_R2R_FFT_NOT_SUPPORTED = 101
  integer(int32), parameter :: DTFFT_ERROR_GPU_INVALID_STREAM = 201
  integer(int32), parameter :: DTFFT_ERROR_INVALID_BACKEND = 202
  integer(int32), parameter :: DTFFT_ERROR_GPU_NOT_SET = 203
  integer(int32), parameter :: DTFFT_ERROR_VKFFT_R2R_2D_PLAN = 204
  integer(int32), parameter :: DTFFT_ERROR_BACKENDS_DISABLED = 205
  integer(int32), parameter :: DTFFT_ERROR_NOT_DEVICE_PTR = 300
  integer(int32), parameter :: DTFFT_ERROR_NOT_NVSHMEM_PTR = 301
  integer(int32), parameter :: DTFFT_ERROR_INVALID_PLATFORM = 400
  integer(int32), parameter :: DTFFT_ERROR_INVALID_PLATFORM_EXECUTOR = 401
  integer(int32), parameter :: DTFFT_ERROR_INVALID_PLATFORM_BACKEND = 402
  integer(int32), parameter :: DTFFT_ERROR_COMPRESSION_CUDA_NOT_SUPPORTED = 500
  integer(int32), parameter :: DTFFT_ERROR_COMPRESSION_INVALID_RATE = 501
  integer(int32), parameter :: DTFFT_ERROR_COMPRESSION_INVALID_PRECISION = 502
  integer(int32), parameter :: DTFFT_ERROR_COMPRESSION_INVALID_TOLERANCE = 503
  integer(int32), parameter :: DTFFT_ERROR_COMPRESSION_INVALID_MODE = 504
  integer(int32), parameter :: DTFFT_ERROR_COMPRESSION_INVALID_LIBRARY = 505
  integer(int32), parameter :: DTFFT_ERROR_COMPRESSION_NOT_USED = 506
  !> The Fortran manual has this name for get_pencil's error.
  integer(int32), parameter :: DTFFT_ERROR_INVALID_DIM = DTFFT_ERROR_INVALID_LAYOUT

  type(dtfft_execute_t), parameter :: DTFFT_EXECUTE_FORWARD = dtfft_execute_t(11)
  type(dtfft_execute_t), parameter :: DTFFT_EXECUTE_BACKWARD = dtfft_execute_t(12)

  type(dtfft_transpose_t), parameter :: DTFFT_TRANSPOSE_X_TO_Y = dtfft_transpose_t(1)
  type(dtfft_transpose_t), parameter :: DTFFT_TRANSPOSE_Y_TO_X = dtfft_transpose_t(-1)
  type(dtfft_transpose_t), parameter :: DTFFT_TRANSPOSE_Y_TO_Z = dtfft_transpose_t(2)
  type(dtfft_transpose_t), parameter :: DTFFT_TRANSPOSE_Z_TO_Y = dtfft_transpose_t(-2)
  type(dtfft_transpose_t), parameter :: DTFFT_TRANSPOSE_X_TO_Z = dtfft_transpose_t(3)
  type(dtfft_transpose_t), parameter :: DTFFT_TRANSPOSE_Z_TO_X = dtfft_transpose_t(-3)

  type(dtfft_reshape_t), parameter :: DTFFT_RESHAPE_X_BRICKS_TO_PENCILS = dtfft_reshape_t(11)
  type(dtfft_reshape_t), parameter :: DTFFT_RESHAPE_X_PENCILS_TO_BRICKS = dtfft_reshape_t(12)
  type(dtfft_reshape_t), parameter :: DTFFT_RESHAPE_Z_PENCILS_TO_BRICKS = dtfft_reshape_t(13)
  type(dtfft_reshape_t), parameter :: DTFFT_RESHAPE_Z_BRICKS_TO_PENCILS = dtfft_reshape_t(14)
  type(dtfft_reshape_t), parameter :: DTFFT_RESHAPE_Y_PENCILS_TO_BRICKS = dtfft_reshape_t(13)
  type(dtfft_reshape_t), parameter :: DTFFT_RESHAPE_Y_BRICKS_TO_PENCILS = dtfft_reshape_t(14)

  type(dtfft_layout_t), parameter :: DTFFT_LAYOUT_X_BRICKS = dtfft_layout_t(1)
  type(dtfft_layout_t), parameter :: DTFFT_LAYOUT_X_PENCILS = dtfft_layout_t(2)
  type(dtfft_layout_t), parameter :: DTFFT_LAYOUT_X_PENCILS_FOURIER = dtfft_layout_t(3)
  type(dtfft_layout_t), parameter :: DTFFT_LAYOUT_Y_PENCILS = dtfft_layout_t(4)
  type(dtfft_layout_t), parameter :: DTFFT_LAYOUT_Z_PENCILS = dtfft_layout_t(5)
  type(dtfft_layout_t), parameter :: DTFFT_LAYOUT_Z_BRICKS = dtfft_layout_t(6)

  type(dtfft_precision_t), parameter :: DTFFT_SINGLE = dtfft_precision_t(0)
  type(dtfft_precision_t), parameter :: DTFFT_DOUBLE = dtfft_precision_t(1)

  type(dtfft_effort_t), parameter :: DTFFT_ESTIMATE = dtfft_effort_t(0)
  type(dtfft_effort_t), parameter :: DTFFT_MEASURE = dtfft_effort_t(1)
  type(dtfft_effort_t), parameter :: DTFFT_PATIENT = dtfft_effort_t(2)
  type(dtfft_effort_t), parameter :: DTFFT_EXHAUSTIVE = dtfft_effort_t(3)

  type(dtfft_executor_t), parameter :: DTFFT_EXECUTOR_NONE = dtfft_executor_t(0)
  type(dtfft_executor_t), parameter :: DTFFT_EXECUTOR_FFTW3 = dtfft_executor_t(1)
  type(dtfft_executor_t), parameter :: DTFFT_EXECUTOR_MKL = dtfft_executor_t(2)
  type(dtfft_executor_t), parameter :: DTFFT_EXECUTOR_CUFFT = dtfft_executor_t(3)
  type(dtfft_executor_t), parameter :: DTFFT_EXECUTOR_VKFFT = dtfft_executor_t(4)

  type(dtfft_r2r_kind_t), parameter :: DTFFT_DCT_1 = dtfft_r2r_kind_t(3)
  type(dtfft_r2r_kind_t), parameter :: DTFFT_DCT_2 = dtfft_r2r_kind_t(5)
  type(dtfft_r2r_kind_t), parameter :: DTFFT_DCT_3 = dtfft_r2r_kind_t(4)
  type(dtfft_r2r_kind_t), parameter :: DTFFT_DCT_4 = dtfft_r2r_kind_t(6)
  type(dtfft_r2r_kind_t), parameter :: DTFFT_DST_1 = dtfft_r2r_kind_t(7)
  type(dtfft_r2r_kind_t), parameter :: DTFFT_DST_2 = dtfft_r2r_kind_t(9)
  type(dtfft_r2r_kind_t), parameter :: DTFFT_DST_3 = dtfft_r2r_kind_t(8)
  type(dtfft_r2r_kind_t), parameter :: DTFFT_DST_4 = dtfft_r2r_kind_t(10)

  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_DATATYPE = dtfft_backend_t(21)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_P2P = dtfft_backend_t(22)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_A2A = dtfft_backend_t(23)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_NCCL = dtfft_backend_t(24)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_CUFFTMP = dtfft_backend_t(25)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_P2P_PIPELINED = dtfft_backend_t(26)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_NCCL_PIPELINED = dtfft_backend_t(27)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_CUFFTMP_PIPELINED = dtfft_backend_t(28)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_RMA = dtfft_backend_t(29)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_RMA_PIPELINED = dtfft_backend_t(30)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_P2P_SCHEDULED = dtfft_backend_t(31)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_P2P_FUSED = dtfft_backend_t(32)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_RMA_FUSED = dtfft_backend_t(33)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_P2P_COMPRESSED = dtfft_backend_t(34)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_MPI_RMA_COMPRESSED = dtfft_backend_t(35)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_ADAPTIVE = dtfft_backend_t(36)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_NCCL_COMPRESSED = dtfft_backend_t(37)
  type(dtfft_backend_t), parameter :: DTFFT_BACKEND_NONE = dtfft_backend_t(-111)

  type(dtfft_transpose_mode_t), parameter :: DTFFT_TRANSPOSE_MODE_PACK = dtfft_transpose_mode_t(15)
  type(dtfft_transpose_mode_t), parameter :: DTFFT_TRANSPOSE_MODE_UNPACK = dtfft_transpose_mode_t(16)

  type(dtfft_access_mode_t), parameter :: DTFFT_ACCESS_MODE_WRITE = dtfft_access_mode_t(-1)
  type(dtfft_access_mode_t), parameter :: DTFFT_ACCESS_MODE_READ = dtfft_access_mode_t(1)

  type(dtfft_platform_t), parameter :: DTFFT_PLATFORM_HOST = dtfft_platform_t(1)
  type(dtfft_platform_t), parameter :: DTFFT_PLATFORM_CUDA = dtfft_platform_t(2)

  type(dtfft_compression_mode_t), parameter :: DTFFT_COMPRESSION_MODE_LOSSLESS = dtfft_compression_mode_t(1)
  type(dtfft_compression_mode_t), parameter :: DTFFT_COMPRESSION_MODE_FIXED_RATE = dtfft_compression_mode_t(2)
  type(dtfft_compression_mode_t), parameter :: DTFFT_COMPRESSION_MODE_FIXED_PRECISION = dtfft_compression_mode_t(3)
  type(dtfft_compression_mode_t), parameter :: DTFFT_COMPRESSION_MODE_FIXED_ACCURACY = dtfft_compression_mode_t(4)

  type(dtfft_compression_lib_t), parameter :: DTFFT_COMPRESSION_LIB_ZFP = dtfft_compression_lib_t(11)
end module
