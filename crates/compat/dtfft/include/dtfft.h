/* dtFFT's C interface, served by gridloom. pkg-config knows it as gridloom-dtfft; see docs/dtfft.md.
 *
 * Axes are listed fastest first, and starts count from 0. Nothing is normalized. Creating a plan,
 * executing, transposing and reshaping are collective, and refuse arguments on all ranks or none. */
#ifndef GRIDLOOM_DTFFT_H
#define GRIDLOOM_DTFFT_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "dtfft_enums.h"

/* The release of dtFFT whose interface this is. */
#define DTFFT_VERSION_MAJOR 3
#define DTFFT_VERSION_MINOR 2
#define DTFFT_VERSION_PATCH 0
#define DTFFT_VERSION(x, y, z) ((x) * 100000 + (y) * 1000 + (z))
#define DTFFT_VERSION_CODE \
  DTFFT_VERSION(DTFFT_VERSION_MAJOR, DTFFT_VERSION_MINOR, DTFFT_VERSION_PATCH)

/* DTFFT_WITH_CUDA makes programs include CUDA's headers, so it is yours to define. */
#ifndef DTFFT_WITH_FFTW
#define DTFFT_WITH_FFTW 1
#endif
#ifndef DTFFT_WITH_COMPRESSION
#define DTFFT_WITH_COMPRESSION 1
#endif

/* Ends the job if the call fails. Programs rely on the final semicolon. */
#define DTFFT_CALL(call)                                                         \
  do {                                                                           \
    dtfft_error_t dtfft_call_code_ = (call);                                     \
    if (dtfft_call_code_ != DTFFT_SUCCESS) {                                     \
      fprintf(stderr, "%s:%d: %s failed: %s\n", __FILE__, __LINE__, #call,       \
              dtfft_get_error_string(dtfft_call_code_));                         \
      MPI_Abort(MPI_COMM_WORLD, dtfft_call_code_);                               \
    }                                                                            \
  } while (0);

#ifdef __cplusplus
extern "C" {
#endif

typedef void* dtfft_plan_t;
typedef void* dtfft_request_t;
typedef void* dtfft_stream_t; /* A cudaStream_t. */

/* A rank's box, in its own memory order. To create a plan, set ndims, starts and counts. */
typedef struct {
  uint8_t dim; /* The fastest axis, from 1. */
  uint8_t ndims;
  int32_t starts[3];
  int32_t counts[3];
  size_t size;
} dtfft_pencil_t;

typedef struct {
  dtfft_compression_lib_t compression_lib;
  dtfft_compression_mode_t compression_mode;
  double rate;
  int32_t precision;
  double tolerance;
} dtfft_compression_config_t;

typedef struct {
  bool enable_log;
  bool enable_z_slab;
  bool enable_y_slab;
  bool enable_datatype_backend;
  bool enable_mpi_backends;
  bool enable_pipelined_backends;
  bool enable_rma_backends;
  bool enable_fused_backends;
  bool enable_nccl_backends;
  bool enable_nvshmem_backends;
  bool enable_compressed_backends;
  bool enable_kernel_autotune;
  bool enable_fourier_reshape;
  int32_t n_measure_warmup_iters;
  int32_t n_measure_iters;
  dtfft_platform_t platform;
  dtfft_stream_t stream; /* It must outlive the plans that are created with it. */
  /* Both are DTFFT_BACKEND_NONE by default, which lets gridloom choose. */
  dtfft_backend_t backend;
  dtfft_backend_t reshape_backend;
  dtfft_transpose_mode_t transpose_mode;
  dtfft_access_mode_t access_mode;
  dtfft_compression_config_t compression_config_transpose;
  dtfft_compression_config_t compression_config_reshape;
} dtfft_config_t;

/* Fills in the default configuration. */
dtfft_error_t dtfft_create_config(dtfft_config_t* config);
/* Configures the plans that are created afterwards, except where a DTFFT_* variable overrides it. */
dtfft_error_t dtfft_set_config(const dtfft_config_t* config);

/* in and out must have room for the allocation size, and are left to a started call until its end.
 * aux is never used, and may be null. */
dtfft_error_t dtfft_execute(dtfft_plan_t plan, void* in, void* out, dtfft_execute_t type,
                            void* aux);
dtfft_error_t dtfft_transpose(dtfft_plan_t plan, void* in, void* out, dtfft_transpose_t type,
                              void* aux);
dtfft_error_t dtfft_transpose_start(dtfft_plan_t plan, void* in, void* out, dtfft_transpose_t type,
                                    void* aux, dtfft_request_t* request);
dtfft_error_t dtfft_transpose_end(dtfft_plan_t plan, dtfft_request_t request);
dtfft_error_t dtfft_reshape(dtfft_plan_t plan, void* in, void* out, dtfft_reshape_t type,
                            void* aux);
dtfft_error_t dtfft_reshape_start(dtfft_plan_t plan, void* in, void* out, dtfft_reshape_t type,
                                  void* aux, dtfft_request_t* request);
dtfft_error_t dtfft_reshape_end(dtfft_plan_t plan, dtfft_request_t request);

/* Frees a plan, and sets its handle to null. */
dtfft_error_t dtfft_destroy(dtfft_plan_t* plan);

/* These allocate and free memory on the plan's platform. */
dtfft_error_t dtfft_mem_alloc(dtfft_plan_t plan, size_t bytes, void** memory);
dtfft_error_t dtfft_mem_free(dtfft_plan_t plan, void* memory);

/* Any of the results may be null, but not all. A real-to-complex plan's sizes count reals, and its
 * output counts complex numbers. */
dtfft_error_t dtfft_get_local_sizes(dtfft_plan_t plan, int32_t* in_starts, int32_t* in_counts,
                                    int32_t* out_starts, int32_t* out_counts, size_t* alloc_size);
dtfft_error_t dtfft_get_pencil(dtfft_plan_t plan, dtfft_layout_t layout, dtfft_pencil_t* pencil);
dtfft_error_t dtfft_get_element_size(dtfft_plan_t plan, size_t* bytes);
dtfft_error_t dtfft_get_alloc_size(dtfft_plan_t plan, size_t* size);
dtfft_error_t dtfft_get_alloc_bytes(dtfft_plan_t plan, size_t* bytes);
dtfft_error_t dtfft_get_aux_size(dtfft_plan_t plan, size_t* size);
dtfft_error_t dtfft_get_aux_bytes(dtfft_plan_t plan, size_t* bytes);
dtfft_error_t dtfft_get_aux_size_transpose(dtfft_plan_t plan, size_t* size);
dtfft_error_t dtfft_get_aux_bytes_transpose(dtfft_plan_t plan, size_t* bytes);
dtfft_error_t dtfft_get_aux_size_reshape(dtfft_plan_t plan, size_t* size);
dtfft_error_t dtfft_get_aux_bytes_reshape(dtfft_plan_t plan, size_t* bytes);

/* The lists live as long as the plan. */
dtfft_error_t dtfft_get_dims(dtfft_plan_t plan, int8_t* ndims, const int32_t** dims);
dtfft_error_t dtfft_get_grid_dims(dtfft_plan_t plan, int8_t* ndims, const int32_t** dims);

dtfft_error_t dtfft_get_z_slab_enabled(dtfft_plan_t plan, bool* is_enabled);
dtfft_error_t dtfft_get_y_slab_enabled(dtfft_plan_t plan, bool* is_enabled);
dtfft_error_t dtfft_get_executor(dtfft_plan_t plan, dtfft_executor_t* executor);
dtfft_error_t dtfft_get_precision(dtfft_plan_t plan, dtfft_precision_t* precision);
dtfft_error_t dtfft_get_backend(dtfft_plan_t plan, dtfft_backend_t* backend);
dtfft_error_t dtfft_get_reshape_backend(dtfft_plan_t plan, dtfft_backend_t* backend);
dtfft_error_t dtfft_get_platform(dtfft_plan_t plan, dtfft_platform_t* platform);
dtfft_error_t dtfft_get_stream(dtfft_plan_t plan, dtfft_stream_t* stream);
dtfft_error_t dtfft_get_backend_pipelined(dtfft_backend_t backend, bool* is_pipelined);

/* Rank 0 prints to standard output. */
dtfft_error_t dtfft_report(dtfft_plan_t plan);
dtfft_error_t dtfft_report_compression(dtfft_plan_t plan);

const char* dtfft_get_error_string(dtfft_error_t code);
const char* dtfft_get_precision_string(dtfft_precision_t precision);
const char* dtfft_get_executor_string(dtfft_executor_t executor);
const char* dtfft_get_backend_string(dtfft_backend_t backend);
int32_t dtfft_get_version(void);

/* MPIs differ in the type of MPI_Comm and in their constants. So the functions that create plans are
 * compiled with your program, and give the library this instead. Do not use gridloom_* yourself. */
typedef struct {
  uintptr_t handle;
  int ndims; /* The Cartesian topology's dimensions; 0 with no topology, -1 with another kind. */
  int dims[3];
  int (*dims_create)(int, int, int*);
  int (*finalized)(int*);
} gridloom_dtfft_comm_t;

typedef enum { GRIDLOOM_DTFFT_C2C, GRIDLOOM_DTFFT_R2C, GRIDLOOM_DTFFT_R2R } gridloom_dtfft_family_t;

dtfft_error_t gridloom_dtfft_create_plan(gridloom_dtfft_family_t family, int8_t ndims,
                                         const int32_t* dims, const dtfft_pencil_t* pencil,
                                         const dtfft_r2r_kind_t* kinds,
                                         const gridloom_dtfft_comm_t* comm,
                                         dtfft_precision_t precision, dtfft_effort_t effort,
                                         dtfft_executor_t executor, dtfft_plan_t* plan);

static inline dtfft_error_t gridloom_dtfft_create_on(
    gridloom_dtfft_family_t family, int8_t ndims, const int32_t* dims, const dtfft_pencil_t* pencil,
    const dtfft_r2r_kind_t* kinds, MPI_Comm comm, dtfft_precision_t precision,
    dtfft_effort_t effort, dtfft_executor_t executor, dtfft_plan_t* plan) {
  gridloom_dtfft_comm_t ranks = {(uintptr_t)comm, 0, {1, 1, 1}, MPI_Dims_create, MPI_Finalized};
  int has_begun = 0, has_ended = 0, is_inter = 0, topology = MPI_UNDEFINED, periods[3], place[3];
  if (plan) *plan = NULL;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  if (!has_begun || has_ended) return DTFFT_ERROR_MPI_FINALIZED;
  if (comm == MPI_COMM_NULL) return DTFFT_ERROR_INVALID_COMM_TYPE;
  MPI_Comm_test_inter(comm, &is_inter);
  if (is_inter) return DTFFT_ERROR_INVALID_COMM_TYPE;
  MPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) {
    MPI_Cartdim_get(comm, &ranks.ndims);
    if (ranks.ndims >= 1 && ranks.ndims <= 3) {
      MPI_Cart_get(comm, ranks.ndims, ranks.dims, periods, place);
    }
  } else if (topology != MPI_UNDEFINED) {
    ranks.ndims = -1;
  }
  return gridloom_dtfft_create_plan(family, ndims, dims, pencil, kinds, &ranks, precision, effort,
                                    executor, plan);
}

/* These create a plan from the whole array's shape. A Cartesian communicator gives the process grid. */
static inline dtfft_error_t dtfft_create_plan_c2c(int8_t ndims, const int32_t* dims, MPI_Comm comm,
                                                  dtfft_precision_t precision,
                                                  dtfft_effort_t effort, dtfft_executor_t executor,
                                                  dtfft_plan_t* plan) {
  return gridloom_dtfft_create_on(GRIDLOOM_DTFFT_C2C, ndims, dims, NULL, NULL, comm, precision,
                                  effort, executor, plan);
}

static inline dtfft_error_t dtfft_create_plan_r2c(int8_t ndims, const int32_t* dims, MPI_Comm comm,
                                                  dtfft_precision_t precision,
                                                  dtfft_effort_t effort, dtfft_executor_t executor,
                                                  dtfft_plan_t* plan) {
  return gridloom_dtfft_create_on(GRIDLOOM_DTFFT_R2C, ndims, dims, NULL, NULL, comm, precision,
                                  effort, executor, plan);
}

/* kinds has one entry for each axis, and may be null with DTFFT_EXECUTOR_NONE. */
static inline dtfft_error_t dtfft_create_plan_r2r(int8_t ndims, const int32_t* dims,
                                                  const dtfft_r2r_kind_t* kinds, MPI_Comm comm,
                                                  dtfft_precision_t precision,
                                                  dtfft_effort_t effort, dtfft_executor_t executor,
                                                  dtfft_plan_t* plan) {
  return gridloom_dtfft_create_on(GRIDLOOM_DTFFT_R2R, ndims, dims, NULL, kinds, comm, precision,
                                  effort, executor, plan);
}

/* These create a plan from each rank's own box. Boxes that split x are bricks. */
static inline dtfft_error_t dtfft_create_plan_c2c_pencil(
    const dtfft_pencil_t* pencil, MPI_Comm comm, dtfft_precision_t precision, dtfft_effort_t effort,
    dtfft_executor_t executor, dtfft_plan_t* plan) {
  return gridloom_dtfft_create_on(GRIDLOOM_DTFFT_C2C, 3, NULL, pencil, NULL, comm, precision,
                                  effort, executor, plan);
}

static inline dtfft_error_t dtfft_create_plan_r2c_pencil(
    const dtfft_pencil_t* pencil, MPI_Comm comm, dtfft_precision_t precision, dtfft_effort_t effort,
    dtfft_executor_t executor, dtfft_plan_t* plan) {
  return gridloom_dtfft_create_on(GRIDLOOM_DTFFT_R2C, 3, NULL, pencil, NULL, comm, precision,
                                  effort, executor, plan);
}

static inline dtfft_error_t dtfft_create_plan_r2r_pencil(
    const dtfft_pencil_t* pencil, const dtfft_r2r_kind_t* kinds, MPI_Comm comm,
    dtfft_precision_t precision, dtfft_effort_t effort, dtfft_executor_t executor,
    dtfft_plan_t* plan) {
  return gridloom_dtfft_create_on(GRIDLOOM_DTFFT_R2R, 3, NULL, pencil, kinds, comm, precision,
                                  effort, executor, plan);
}

#ifdef __cplusplus
}
#endif

#endif
