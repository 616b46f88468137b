/* Transposes and reshapes: with each backend, side by side, and from unusual boxes. */
#include "check.h"

static const int32_t dims[3] = {18, 15, 7};

typedef struct {
  int there, back;
  dtfft_layout_t from, to;
} move_t;

static const move_t moves[] = {
    {DTFFT_TRANSPOSE_X_TO_Y, DTFFT_TRANSPOSE_Y_TO_X, DTFFT_LAYOUT_X_PENCILS, DTFFT_LAYOUT_Y_PENCILS},
    {DTFFT_TRANSPOSE_Y_TO_Z, DTFFT_TRANSPOSE_Z_TO_Y, DTFFT_LAYOUT_Y_PENCILS, DTFFT_LAYOUT_Z_PENCILS},
    {DTFFT_RESHAPE_X_BRICKS_TO_PENCILS, DTFFT_RESHAPE_X_PENCILS_TO_BRICKS, DTFFT_LAYOUT_X_BRICKS,
     DTFFT_LAYOUT_X_PENCILS},
    {DTFFT_RESHAPE_Z_PENCILS_TO_BRICKS, DTFFT_RESHAPE_Z_BRICKS_TO_PENCILS, DTFFT_LAYOUT_Z_PENCILS,
     DTFFT_LAYOUT_Z_BRICKS}};
enum { TRANSPOSES = 2, MOVES = 4 };

static double* filled(dtfft_plan_t plan, dtfft_layout_t layout) {
  const dtfft_pencil_t pencil = pencil_of(plan, layout);
  double* array = allocate(plan);
  for (size_t i = 0; i < pencil.size; i++) array[i] = sqrt(position(pencil, i, dims));
  return array;
}

static double error_in(dtfft_plan_t plan, dtfft_layout_t layout, const double* array) {
  const dtfft_pencil_t pencil = pencil_of(plan, layout);
  double error = 0;
  for (size_t i = 0; i < pencil.size; i++) {
    CHECK(isfinite(array[i]));
    error = fmax(error, fabs(array[i] - sqrt(position(pencil, i, dims))));
  }
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, WORLD);
  return error;
}

/* The largest error of the first `count` moves, each there and back. */
static double error_of_moves(dtfft_plan_t plan, int count) {
  double error = 0;
  for (int i = 0; i < count; i++) {
    const move_t move = moves[i];
    double *a = filled(plan, move.from), *b = allocate(plan), *c = allocate(plan);
    DTFFT_CALL(i < TRANSPOSES ? dtfft_transpose(plan, a, b, move.there, NULL)
                              : dtfft_reshape(plan, a, b, move.there, NULL))
    DTFFT_CALL(i < TRANSPOSES ? dtfft_transpose(plan, b, c, move.back, a)
                              : dtfft_reshape(plan, b, c, move.back, a))
    error = fmax(error, fmax(error_in(plan, move.to, b), error_in(plan, move.from, c)));
  }
  return error;
}

static dtfft_plan_t create(dtfft_pencil_t box, dtfft_config_t config, dtfft_effort_t effort) {
  dtfft_plan_t plan;
  DTFFT_CALL(dtfft_set_config(&config))
  DTFFT_CALL(dtfft_create_plan_r2r_pencil(&box, NULL, WORLD, DTFFT_DOUBLE, effort,
                                          DTFFT_EXECUTOR_NONE, &plan))
  return plan;
}

static dtfft_backend_t backend_of(dtfft_plan_t plan) {
  dtfft_backend_t backend;
  DTFFT_CALL(dtfft_get_backend(plan, &backend))
  return backend;
}

/* The test that runs this reads the reports. */
static void each_backend(void) {
  const dtfft_backend_t backends[] = {
      DTFFT_BACKEND_MPI_DATATYPE,       DTFFT_BACKEND_MPI_A2A,
      DTFFT_BACKEND_MPI_P2P,            DTFFT_BACKEND_MPI_P2P_PIPELINED,
      DTFFT_BACKEND_MPI_P2P_SCHEDULED,  DTFFT_BACKEND_MPI_P2P_FUSED,
      DTFFT_BACKEND_MPI_P2P_COMPRESSED, DTFFT_BACKEND_MPI_RMA,
      DTFFT_BACKEND_MPI_RMA_PIPELINED,  DTFFT_BACKEND_MPI_RMA_FUSED,
      DTFFT_BACKEND_MPI_RMA_COMPRESSED, DTFFT_BACKEND_ADAPTIVE};
  for (size_t i = 0; i < sizeof backends / sizeof *backends; i++) {
    dtfft_config_t config = defaults();
    config.backend = config.reshape_backend = backends[i];
    config.transpose_mode = i % 2 ? DTFFT_TRANSPOSE_MODE_UNPACK : DTFFT_TRANSPOSE_MODE_PACK;
    dtfft_plan_t plan = create(brick_of(dims), config, DTFFT_ESTIMATE);
    CHECK(backend_of(plan) == backends[i] && error_of_moves(plan, MOVES) == 0);
    DTFFT_CALL(dtfft_report(plan))
    DTFFT_CALL(dtfft_destroy(&plan))
  }
}

static void lossy_compression(void) {
  dtfft_config_t config = defaults();
  config.reshape_backend = DTFFT_BACKEND_MPI_P2P_COMPRESSED;
  config.compression_config_reshape.compression_mode = DTFFT_COMPRESSION_MODE_FIXED_ACCURACY;
  config.compression_config_reshape.tolerance = 1e-3;
  dtfft_plan_t plan = create(brick_of(dims), config, DTFFT_ESTIMATE);
  CHECK(error_of_moves(plan, TRANSPOSES) == 0);
  const double error = error_of_moves(plan, MOVES);
  CHECK(0 < error && error <= 2e-3);
  DTFFT_CALL(dtfft_report_compression(plan))
  DTFFT_CALL(dtfft_destroy(&plan))
}

/* Every move in both directions at once, which half the ranks end in the opposite order. */
static void side_by_side(void) {
  dtfft_config_t config = defaults();
  config.backend = DTFFT_BACKEND_MPI_P2P_FUSED;
  dtfft_plan_t plan = create(brick_of(dims), config, DTFFT_ESTIMATE);
  dtfft_request_t requests[2 * MOVES];
  double* results[2 * MOVES];
  for (int i = 0; i < 2 * MOVES; i++) {
    const move_t move = moves[i / 2];
    const int type = i % 2 ? move.back : move.there;
    double *a = filled(plan, i % 2 ? move.to : move.from), *b = results[i] = allocate(plan);
    DTFFT_CALL(i / 2 < TRANSPOSES ? dtfft_transpose_start(plan, a, b, type, NULL, &requests[i])
                                  : dtfft_reshape_start(plan, a, b, type, NULL, &requests[i]))
  }
  for (int turn = 0; turn < 2 * MOVES; turn++) {
    const int i = rank % 2 ? turn : 2 * MOVES - 1 - turn;
    DTFFT_CALL((i / 2 < TRANSPOSES ? dtfft_transpose_end : dtfft_reshape_end)(plan, requests[i]))
  }
  for (int i = 0; i < 2 * MOVES; i++)
    CHECK(error_in(plan, i % 2 ? moves[i / 2].from : moves[i / 2].to, results[i]) == 0);

  /* Destroying a plan ends what it has started, and its memory outlives it. */
  const dtfft_pencil_t y = pencil_of(plan, DTFFT_LAYOUT_Y_PENCILS);
  double *a = filled(plan, DTFFT_LAYOUT_X_PENCILS), *b = allocate(plan);
  DTFFT_CALL(dtfft_transpose_start(plan, a, b, DTFFT_TRANSPOSE_X_TO_Y, NULL, &requests[0]))
  DTFFT_CALL(dtfft_destroy(&plan))
  for (size_t i = 0; i < y.size; i++) CHECK(b[i] == sqrt(position(y, i, dims)));
}

static void idle_ranks(void) {
  /* A slab with no planes keeps its place in the grid, and boxes of no size have none. */
  const int32_t cuts[5] = {0, 3, 3, 5, 7};
  const dtfft_pencil_t slab = {0, 3, {0, 0, cuts[rank]}, {18, 15, cuts[rank + 1] - cuts[rank]}, 0};
  const dtfft_pencil_t nothing = {0, 3, {0, 0, 0}, {0, 0, 0}, 0};
  const dtfft_pencil_t half = {0, 3, {9 * rank, 0, 0}, {9, 15, 7}, 0};
  const dtfft_pencil_t boxes[3] = {slab, rank == 1 ? nothing : slab, rank < 2 ? half : nothing};
  for (int i = 0; i < 3; i++) {
    dtfft_plan_t plan = create(boxes[i], defaults(), DTFFT_ESTIMATE);
    int32_t starts[3], counts[3];
    DTFFT_CALL(dtfft_get_local_sizes(plan, starts, counts, NULL, NULL, NULL))
    CHECK(!memcmp(starts, boxes[i].starts, 12) && !memcmp(counts, boxes[i].counts, 12));
    CHECK(error_of_moves(plan, i == 2 ? MOVES : TRANSPOSES) == 0);
    DTFFT_CALL(dtfft_destroy(&plan))
  }
}

static void no_backend_named(void) {
  for (dtfft_effort_t effort = DTFFT_ESTIMATE; effort <= DTFFT_PATIENT; effort++) {
    dtfft_plan_t plan = create(brick_of(dims), defaults(), effort);
    dtfft_backend_t of_reshapes;
    DTFFT_CALL(dtfft_get_reshape_backend(plan, &of_reshapes))
    CHECK(backend_of(plan) == DTFFT_BACKEND_ADAPTIVE && of_reshapes == DTFFT_BACKEND_ADAPTIVE);
    size_t aux, allocation;
    DTFFT_CALL(dtfft_get_aux_size(plan, &aux))
    DTFFT_CALL(dtfft_get_alloc_size(plan, &allocation))
    CHECK(aux == allocation && error_of_moves(plan, MOVES) == 0);
    DTFFT_CALL(dtfft_destroy(&plan))
  }
}

static void tuning_and_variables(void) {
  dtfft_config_t config = defaults();
  config.backend = DTFFT_BACKEND_MPI_A2A;
  /* Tuning keeps that backend, unless the program enables others to pick from. */
  dtfft_plan_t plan = create(brick_of(dims), config, DTFFT_PATIENT);
  CHECK(backend_of(plan) == DTFFT_BACKEND_MPI_A2A && error_of_moves(plan, MOVES) == 0);
  DTFFT_CALL(dtfft_destroy(&plan))

  setenv("DTFFT_ENABLE_MPI_DT", "0", 1);
  setenv("DTFFT_ENABLE_MPI", "1", 1);
  setenv("DTFFT_ENABLE_RMA", "0", 1);
  setenv("DTFFT_RESHAPE_BACKEND", "Mpi_P2p_Sched", 1);
  setenv("DTFFT_BACKEND", "pigeon", 1);
  plan = create(brick_of(dims), config, DTFFT_PATIENT);
  dtfft_backend_t of_reshapes;
  DTFFT_CALL(dtfft_get_reshape_backend(plan, &of_reshapes))
  CHECK(of_reshapes == DTFFT_BACKEND_MPI_P2P_SCHEDULED);
  CHECK(backend_of(plan) != DTFFT_BACKEND_MPI_DATATYPE && error_of_moves(plan, MOVES) == 0);
  DTFFT_CALL(dtfft_destroy(&plan))
}

int main(void) {
  begin();
  each_backend();
  no_backend_named();
  lossy_compression();
  side_by_side();
  idle_ranks();
  tuning_and_variables();
  return end();
}
