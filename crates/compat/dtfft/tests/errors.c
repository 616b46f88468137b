/* Wrong calls. Codes are given as numbers, which are dtFFT's, so that this checks the header too. */
#include "check.h"

#define USUAL DTFFT_DOUBLE, DTFFT_ESTIMATE, DTFFT_EXECUTOR_NONE, &plan

static const int32_t dims[3] = {8, 9, 6};
static dtfft_plan_t plan;

static int from_topology(int ndims, const int* grid, int8_t plan_ndims) {
  MPI_Comm comm = cartesian(ndims, grid);
  const int code = dtfft_create_plan_c2c(plan_ndims, dims, comm, USUAL);
  MPI_Comm_free(&comm);
  return code;
}

/* Slabs of two planes, of which one rank changes its own. */
static int from_slabs(int start, int planes, int rows) {
  dtfft_pencil_t slab = {0, 3, {0, 0, 2 * rank}, {8, 9, 2}, 0};
  if (rank == 2) slab.starts[2] = start, slab.counts[2] = planes, slab.counts[1] = rows;
  return dtfft_create_plan_c2c_pencil(&slab, WORLD, USUAL);
}

/* Where only one rank is wrong, all must get its code. */
static void creating(void) {
  const bool is_wrong = rank == 1;
  const dtfft_executor_t fftw = DTFFT_EXECUTOR_FFTW3;
  CHECK(dtfft_create_plan_c2c(is_wrong ? 4 : 3, dims, WORLD, USUAL) == 3 && plan == NULL);
  CHECK(dtfft_create_plan_c2c(2, (int32_t[]){4, is_wrong ? 0 : 4}, WORLD, USUAL) == 4);
  CHECK(dtfft_create_plan_c2c(3, (int32_t[]){1 << 30, 1 << 30, 1 << 30}, WORLD, USUAL) == 4);
  CHECK(dtfft_create_plan_c2c(3, dims, MPI_COMM_NULL, USUAL) == 5);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, is_wrong ? 2 : 1, 0, 0, &plan) == 6);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, 1, is_wrong ? 4 : 0, 0, &plan) == 7);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, 1, 0, is_wrong ? 5 : 0, &plan) == 8);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, 1, 0, DTFFT_EXECUTOR_CUFFT, &plan) == 401);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, 1, 0, 0, is_wrong ? NULL : &plan) == 17);
  CHECK(dtfft_create_plan_c2c(3, is_wrong ? NULL : dims, WORLD, USUAL) == 17);
  CHECK(dtfft_create_plan_c2c(2, dims + is_wrong, WORLD, USUAL) == 17);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, 1, is_wrong, fftw, &plan) == 17);
  CHECK((is_wrong ? dtfft_create_plan_r2c : dtfft_create_plan_c2c)(3, dims, WORLD, USUAL) == 17);

  const dtfft_r2r_kind_t kinds[3] = {DTFFT_DCT_1, DTFFT_DCT_1, is_wrong ? 11 : DTFFT_DST_4};
  CHECK(dtfft_create_plan_r2r(3, dims, NULL, WORLD, 1, 0, fftw, &plan) == 11);
  CHECK(dtfft_create_plan_r2r(3, dims, kinds, WORLD, 1, 0, fftw, &plan) == 12);
  CHECK(dtfft_create_plan_r2r(2, (int32_t[]){1, 4}, kinds, WORLD, 1, 0, fftw, &plan) == 4);

  CHECK(from_topology(3, (int[]){1, 2, 2}, 2) == 9 && from_topology(4, (int[]){1, 1, 2, 2}, 3) == 9);
  CHECK(from_topology(3, (int[]){2, 2, 1}, 3) == 10 && from_topology(2, (int[]){2, 2}, 2) == 10);
  MPI_Comm ring;
  MPI_Graph_create(WORLD, 4, (int[]){1, 2, 3, 4}, (int[]){1, 2, 3, 0}, 0, &ring);
  CHECK(dtfft_create_plan_c2c(3, dims, ring, USUAL) == 5);
  MPI_Comm_free(&ring);

  CHECK(from_slabs(4, -1, 9) == 27 && from_slabs(-1, 2, 9) == 28 && from_slabs(4, 2, 8) == 29);
  CHECK(from_slabs(4, 3, 9) == 30 && from_slabs(4, 1, 9) == 31);
  CHECK(from_slabs(INT32_MAX, 2, 9) == 27);
  CHECK(dtfft_create_plan_c2c_pencil(&(dtfft_pencil_t){0}, WORLD, USUAL) == 32);
  CHECK(dtfft_create_plan_c2c_pencil(NULL, WORLD, USUAL) == 17);
}

#define SETTING(changes) (config = defaults(), changes, dtfft_set_config(&config))

static void configuring(void) {
  dtfft_config_t config;
  dtfft_compression_config_t* zfp = &config.compression_config_transpose;
  CHECK(dtfft_create_config(NULL) == 17 && dtfft_set_config(NULL) == 17);
  CHECK(SETTING(config.n_measure_warmup_iters = -1) == 33);
  CHECK(SETTING(config.n_measure_iters = 0) == 34);
  CHECK(SETTING(config.transpose_mode = 0) == 47 && SETTING(config.access_mode = 0) == 48);
  CHECK(SETTING(config.backend = 20) == 202 && SETTING(config.reshape_backend = 38) == 202);
  CHECK(SETTING(config.platform = 3) == 400);
  CHECK(SETTING(zfp->compression_mode = DTFFT_COMPRESSION_MODE_FIXED_RATE) == 501);
  CHECK(SETTING(zfp->compression_mode = DTFFT_COMPRESSION_MODE_FIXED_PRECISION) == 502);
  CHECK(SETTING(zfp->compression_mode = DTFFT_COMPRESSION_MODE_FIXED_ACCURACY) == 503);
  CHECK(SETTING(zfp->compression_mode = 0) == 504 && SETTING(zfp->compression_lib = 0) == 505);

  CHECK(SETTING(config.enable_datatype_backend = false) == 0);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, 1, DTFFT_PATIENT, 0, &plan) == 205);
  CHECK(SETTING(config.backend = DTFFT_BACKEND_NCCL) == 0);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, USUAL) == 402);
  CHECK(SETTING(config.enable_z_slab = rank > 0) == 0);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, USUAL) == 17);
  CHECK(SETTING(config.backend = DTFFT_BACKEND_NONE) == 0);
}

static void running(void) {
  const dtfft_pencil_t brick = brick_of(dims);
  DTFFT_CALL(dtfft_create_plan_c2c_pencil(&brick, WORLD, USUAL))
  char *a = allocate(plan), *b = allocate(plan);
  CHECK(dtfft_transpose(plan, a, b, 0, NULL) == 2 && dtfft_transpose(plan, a, b, 3, NULL) == 2);
  CHECK(dtfft_transpose(plan, a, a, 1, NULL) == 14 && dtfft_execute(plan, a, a, 11, NULL) == 14);
  CHECK(dtfft_transpose(plan, a, b, 1, a) == 15 && dtfft_execute(plan, a, b, 11, b) == 15);
  CHECK(dtfft_transpose(plan, NULL, b, 1, NULL) == 17);
  CHECK(dtfft_execute(plan, a, b + 1, 11, NULL) == 17);
  CHECK(dtfft_reshape(plan, a, b, 1, NULL) == 38 && dtfft_reshape(plan, a, a, 11, NULL) == 41);
  CHECK(dtfft_execute(plan, a, b, 1, NULL) == 43 && dtfft_report_compression(plan) == 506);

  dtfft_request_t request, second;
  CHECK(dtfft_transpose_start(plan, a, b, 1, NULL, NULL) == 17);
  DTFFT_CALL(dtfft_transpose_start(plan, a, b, 1, NULL, &request))
  CHECK(dtfft_transpose_start(plan, a, b, 1, NULL, &second) == 36 && second == NULL);
  CHECK(dtfft_transpose(plan, a, b, 1, NULL) == 36 && dtfft_execute(plan, a, b, 11, NULL) == 36);
  CHECK(dtfft_transpose_end(plan, NULL) == 17 && dtfft_reshape_end(plan, request) == 35);
  CHECK(dtfft_transpose_end(plan, request) == 0 && dtfft_transpose_end(plan, request) == 35);

  void* memory;
  dtfft_pencil_t pencil;
  CHECK(dtfft_get_pencil(plan, DTFFT_LAYOUT_X_PENCILS_FOURIER, &pencil) == 16);
  CHECK(dtfft_get_pencil(plan, 7, &pencil) == 16 && dtfft_get_pencil(plan, 2, NULL) == 17);
  CHECK(dtfft_get_local_sizes(plan, NULL, NULL, NULL, NULL, NULL) == 17);
  CHECK(dtfft_get_alloc_size(plan, NULL) == 17 && dtfft_get_stream(plan, &memory) == 17);
  CHECK(dtfft_mem_alloc(plan, 0, &memory) == 21 && dtfft_mem_alloc(plan, SIZE_MAX, &memory) == 19);
  CHECK(dtfft_mem_free(plan, NULL) == 17 && dtfft_mem_free(plan, &pencil) == 20);

  dtfft_plan_t stale = plan;
  CHECK(dtfft_destroy(&plan) == 0 && plan == NULL && dtfft_destroy(&plan) == 1);
  DTFFT_CALL(dtfft_create_plan_r2c(3, dims, WORLD, USUAL))
  size_t size;
  CHECK(dtfft_execute(stale, a, b, 11, NULL) == 1 && dtfft_get_alloc_size(NULL, &size) == 1);
  CHECK(dtfft_destroy(&stale) == 1 && dtfft_destroy(NULL) == 17);
  CHECK(dtfft_reshape(plan, a, b, 11, NULL) == 44 && dtfft_get_aux_size_reshape(plan, &size) == 44);
  CHECK(dtfft_execute(plan, a, b, 11, NULL) == 45);
  CHECK(dtfft_mem_free(plan, a) == 0 && dtfft_mem_free(plan, a) == 20);
}

/* All ranks get the code of one rank's mistake, and the plan stays usable. */
static void running_with_one_rank_wrong(void) {
  const bool is_wrong = rank == 1;
  dtfft_config_t config;
  /* This backend's data moves only while its ranks are in the library. */
  CHECK(SETTING(config.backend = DTFFT_BACKEND_MPI_P2P_SCHEDULED) == 0);
  DTFFT_CALL(dtfft_create_plan_c2c(2, dims, WORLD, USUAL))
  const dtfft_pencil_t x = pencil_of(plan, DTFFT_LAYOUT_X_PENCILS);
  const dtfft_pencil_t y = pencil_of(plan, DTFFT_LAYOUT_Y_PENCILS);
  double complex *a = allocate(plan), *b = allocate(plan);
  dtfft_request_t request;
  CHECK(dtfft_execute(plan, a, is_wrong ? NULL : b, 11, NULL) == 17);
  CHECK(dtfft_execute(plan, a, b, is_wrong ? 13 : 11, NULL) == 43);
  CHECK(dtfft_execute(plan, a, b, is_wrong ? 12 : 11, NULL) == 17);
  CHECK(dtfft_transpose(plan, a, is_wrong ? a : b, 1, NULL) == 14);
  CHECK(dtfft_transpose(plan, a, b, is_wrong ? -1 : 1, NULL) == 17);
  CHECK(dtfft_transpose_start(plan, a, b, 1, is_wrong ? a : NULL, &request) == 15 && !request);
  CHECK(dtfft_transpose_start(plan, a, b, 1, NULL, is_wrong ? NULL : &request) == 17);
  CHECK((is_wrong ? dtfft_execute(plan, a, b, 11, NULL) : dtfft_transpose(plan, a, b, 1, NULL)) == 17);
  dtfft_plan_t twin;
  DTFFT_CALL(dtfft_create_plan_c2c(2, dims, WORLD, DTFFT_DOUBLE, DTFFT_ESTIMATE, DTFFT_EXECUTOR_NONE, &twin))
  CHECK(dtfft_execute(is_wrong ? twin : plan, a, b, 11, NULL) == 17);
  DTFFT_CALL(dtfft_destroy(&twin))

  for (size_t i = 0; i < x.size; i++) a[i] = position(x, i, dims);
  DTFFT_CALL(dtfft_transpose_start(plan, a, b, 1, NULL, &request))
  CHECK(dtfft_transpose_end(plan, is_wrong ? plan : request) == (is_wrong ? 35 : 0));
  MPI_Barrier(WORLD);
  if (is_wrong) DTFFT_CALL(dtfft_transpose_end(plan, request))
  for (size_t i = 0; i < y.size; i++) CHECK(b[i] == position(y, i, dims));
  DTFFT_CALL(dtfft_destroy(&plan))
  CHECK(SETTING(config.backend = DTFFT_BACKEND_NONE) == 0);
}

static void names(void) {
  bool is_pipelined;
  CHECK(dtfft_get_version() == DTFFT_VERSION_CODE && DTFFT_VERSION_CODE == 302000);
  CHECK(!strcmp(dtfft_get_backend_string(DTFFT_BACKEND_MPI_RMA_FUSED), "MPI_RMA_FUSED"));
  CHECK(!strcmp(dtfft_get_executor_string(DTFFT_EXECUTOR_VKFFT), "VKFFT"));
  CHECK(!strcmp(dtfft_get_precision_string(DTFFT_SINGLE), "Single"));
  CHECK(strstr(dtfft_get_error_string(DTFFT_ERROR_PENCIL_OVERLAP), "overlap"));
  CHECK(strstr(dtfft_get_error_string(24), "Unknown"));
  CHECK(dtfft_get_backend_pipelined(DTFFT_BACKEND_NCCL_PIPELINED, &is_pipelined) == 0);
  CHECK(is_pipelined);
}

int main(void) {
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, USUAL) == -1);
  begin();
  creating();
  configuring();
  running_with_one_rank_wrong();
  running();
  names();
  void *a = allocate(plan), *b = allocate(plan);
  end();
  CHECK(dtfft_transpose(plan, a, b, 1, NULL) == -1);
  CHECK(dtfft_destroy(&plan) == -1 && plan == NULL);
  CHECK(dtfft_create_plan_c2c(3, dims, WORLD, USUAL) == -1);
  return 0;
}
