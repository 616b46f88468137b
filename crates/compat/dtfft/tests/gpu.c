/* Plans on device memory, in the program's own stream, with each of the GPU's backends. */
#include "check.h"
#include "definition.h"

#include <cuda.h>

static const int32_t dims[3] = {6, 5, 7};
static CUstream stream;

static void copy(void* to, const void* from, size_t count) {
  const size_t bytes = count * sizeof(double complex);
  CHECK(cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, stream) == CUDA_SUCCESS);
  CHECK(cuStreamSynchronize(stream) == CUDA_SUCCESS);
}

static dtfft_plan_t check(dtfft_backend_t backend, dtfft_executor_t executor) {
  dtfft_config_t config = defaults();
  config.stream = stream, config.backend = backend;
  DTFFT_CALL(dtfft_set_config(&config))
  dtfft_plan_t plan;
  DTFFT_CALL(dtfft_create_plan_c2c(3, dims, WORLD, DTFFT_DOUBLE, DTFFT_ESTIMATE, executor, &plan))
  dtfft_stream_t own;
  dtfft_platform_t platform;
  DTFFT_CALL(dtfft_get_stream(plan, &own))
  DTFFT_CALL(dtfft_get_platform(plan, &platform))
  CHECK(own == stream && platform == DTFFT_PLATFORM_CUDA);

  /* Slabs this thin are not used on a GPU. */
  const int32_t* grid;
  DTFFT_CALL(dtfft_get_grid_dims(plan, NULL, &grid))
  CHECK(grid[0] == 1 && grid[1] == 2 && grid[2] == 2);

  const dtfft_pencil_t x = pencil_of(plan, DTFFT_LAYOUT_X_PENCILS);
  const dtfft_pencil_t y = pencil_of(plan, DTFFT_LAYOUT_Y_PENCILS);
  const dtfft_pencil_t z = pencil_of(plan, DTFFT_LAYOUT_Z_PENCILS);
  double complex host[6 * 5 * 7], *a = allocate(plan), *b = allocate(plan);
  for (size_t i = 0; i < x.size; i++) host[i] = sample(position(x, i, dims), true);
  copy(a, host, x.size);

  dtfft_request_t request;
  DTFFT_CALL(dtfft_transpose_start(plan, a, b, DTFFT_TRANSPOSE_X_TO_Y, NULL, &request))
  DTFFT_CALL(dtfft_transpose_end(plan, request))
  copy(host, b, y.size);
  for (size_t i = 0; i < y.size; i++) CHECK(host[i] == sample(position(y, i, dims), true));

  double complex* exact = spectrum_of(3, dims, (dtfft_r2r_kind_t[3]){FOURIER}, true);
  DTFFT_CALL(dtfft_execute(plan, a, a, DTFFT_EXECUTE_FORWARD, NULL))
  copy(host, a, z.size);
  for (size_t i = 0; i < z.size; i++) CHECK(cabs(host[i] - exact[position(z, i, dims)]) < 1e-11);
  free(exact);
  DTFFT_CALL(dtfft_mem_free(plan, a))
  DTFFT_CALL(dtfft_mem_free(plan, b))
  return plan;
}

/* The test that runs this sets DTFFT_PLATFORM and DTFFT_ENABLE_LOG, and reads the log. */
int main(void) {
  begin();
  int gpus;
  CUcontext context;
  CHECK(!cuInit(0) && !cuDeviceGetCount(&gpus) && !cuDevicePrimaryCtxRetain(&context, rank % gpus));
  CHECK(!cuCtxSetCurrent(context));
  CHECK(!cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));

  const dtfft_backend_t backends[] = {DTFFT_BACKEND_NCCL, DTFFT_BACKEND_NCCL_PIPELINED,
                                      DTFFT_BACKEND_NCCL_COMPRESSED, DTFFT_BACKEND_CUFFTMP,
                                      DTFFT_BACKEND_CUFFTMP_PIPELINED};
  dtfft_plan_t plan;
  for (size_t i = 0; i < sizeof backends / sizeof *backends; i++) {
    plan = check(backends[i], i % 2 ? DTFFT_EXECUTOR_VKFFT : DTFFT_EXECUTOR_CUFFT);
    DTFFT_CALL(dtfft_destroy(&plan))
  }
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, DTFFT_DOUBLE, DTFFT_ESTIMATE, DTFFT_EXECUTOR_FFTW3,
                              &plan) == DTFFT_ERROR_INVALID_PLATFORM_EXECUTOR);

  plan = check(DTFFT_BACKEND_MPI_DATATYPE, DTFFT_EXECUTOR_CUFFT);
  double complex host[6 * 5 * 7];
  CHECK(dtfft_execute(plan, host, host, DTFFT_EXECUTE_FORWARD, NULL) == DTFFT_ERROR_NOT_DEVICE_PTR);
  DTFFT_CALL(dtfft_destroy(&plan))
  return end();
}
