/* Wrong arguments. Each must give its own error, never GRIDLOOM_ERROR_INTERNAL or a hang. */
#include "suite.h"

#define F64 GRIDLOOM_FLOAT64
#define HUGE_SIZE (SIZE_MAX / 2)

static void handles(gridloom_comm comm, gridloom_layout layout) {
  gridloom_layout stale;
  gridloom_plan plan = (gridloom_plan)layout;
  gridloom_box box;
  size_t n;
  OK(gridloom_destroy(NULL));
  OK(gridloom_layout_create(1, SIZES(4), SIZES(0), SIZES(4), &stale));
  OK(gridloom_destroy(stale));
  REFUSED("destroyed", gridloom_destroy(stale));
  REFUSED("destroyed", gridloom_destroy(&box));
  REFUSED("layout has been destroyed", gridloom_layout_box(stale, &box));
  REFUSED("layout has been destroyed", gridloom_options_set_layout(OPTIONS("norm", "none"), "input", stale));
  REFUSED("layout is null", gridloom_layout_box(NULL, &box));
  REFUSED("communicator is null", gridloom_comm_rank(NULL, &n));
  REFUSED("plan is null", gridloom_update(NULL, &n, 1));
  REFUSED("options is null", gridloom_options_set(NULL, "norm", "none"));
  REFUSED("workspace is null", gridloom_workspace_bytes(NULL, &n));
  REFUSED("a layout was given for a plan", gridloom_finish(plan));
  REFUSED("a layout was given for a set of options", gridloom_plan_halo(comm, layout, F64, (void *)layout, &plan));
  EXPECT(plan == NULL);
  REFUSED("null", gridloom_comm_rank(comm, NULL));
  REFUSED("null", gridloom_comm_solo(NULL));
  REFUSED("null", gridloom_comm_threads(2, NULL, NULL));
  REFUSED("null", gridloom_options_set(OPTIONS("norm", "none"), NULL, "none"));
}

static void plans(gridloom_comm comm, gridloom_layout layout) {
  gridloom_plan plan;
  gridloom_layout made;
  size_t n[8];
  const char *options[][3] = {{"metod", "p2p", "no option \"metod\""}, {"periodic", "1", "no option"},
                              {"method", "post", "post"},              {"threads", "-1", "threads"},
                              {"pad_rows", "maybe", "0 or 1"},         {"kinds", "fft,fft,fft", "kinds"},
                              {"grid", "2,x", "grid"},                 {"input", "rows", "a layout"},
                              {"workspace", "1", "a workspace"},       {"tuning_seconds", "nan", "tuning_seconds"},
                              {"order", "0,7", "order"},               {"whole_axes", "9", "ax"},
                              {"padded", "1,1", "padded"},             {"batch", "0", "batch"},
                              {"norm", "\xff", "norm"},                {"batch", "9223372036854775807", "batch"}};
  for (size_t i = 0; i < COUNT(options); i++) {
    gridloom_options given = OPTIONS(options[i][0], options[i][1]);
    REFUSED(options[i][2], gridloom_plan_fft(comm, 2, SIZES(4, 4), F64, given, &plan));
  }
  REFUSED("two numbers", gridloom_plan_halo(comm, layout, F64, OPTIONS("widths", "1"), &plan));
  REFUSED("compression takes", gridloom_plan_redistribute(comm, layout, layout, GRIDLOOM_INT32, OPTIONS("compression", "lossless"), &plan));
  REFUSED("an FFT takes", gridloom_plan_fft(comm, 1, SIZES(4), GRIDLOOM_INT32, NULL, &plan));
  const int dtypes[] = {GRIDLOOM_ANY, -1, 13, GRIDLOOM_RECORD(0), INT32_MIN};
  for (size_t i = 0; i < COUNT(dtypes); i++) REFUSED("no dtype", gridloom_plan_halo(comm, layout, dtypes[i], NULL, &plan));

  const size_t axes[] = {0, 9, SIZE_MAX};
  for (size_t i = 0; i < COUNT(axes); i++) {
    REFUSED("axes", gridloom_plan_fft(comm, axes[i], SIZES(4), F64, NULL, &plan));
    REFUSED("axes", gridloom_plan_transpose(comm, axes[i], SIZES(4), 0, 1, F64, NULL, &plan));
    REFUSED("axes", gridloom_layout_split(comm, axes[i], SIZES(4), SIZES(1), &made));
    REFUSED("ax", gridloom_layout_set_order(layout, axes[i], SIZES(0)));
  }
  REFUSED("shape is null", gridloom_plan_fft(comm, 2, NULL, F64, NULL, &plan));
  REFUSED("negative", gridloom_plan_fft(comm, 2, SIZES(4, -4), F64, NULL, &plan));
  REFUSED("shape", gridloom_plan_fft(comm, 2, SIZES(HUGE_SIZE, HUGE_SIZE), F64, NULL, &plan));
  REFUSED("shape", gridloom_plan_fft(comm, 2, SIZES(4, 0), F64, NULL, &plan));
  REFUSED("ax", gridloom_plan_transpose(comm, 2, SIZES(4, 4), 0, SIZE_MAX, F64, NULL, &plan));
  REFUSED("does not lie", gridloom_layout_create(1, SIZES(4), SIZES(2), SIZES(3), &made));
  REFUSED("too wide", gridloom_layout_set_row_padding(layout, SIZE_MAX));
  REFUSED("too wide", gridloom_layout_set_ghosts(layout, 1, SIZES(HUGE_SIZE), SIZES(HUGE_SIZE)));
  REFUSED("only this rank's box", gridloom_layout_owner(layout, 1, SIZES(0), n));
  REFUSED("only this rank's", gridloom_layout_boxes(layout, 1, n, n + 1));
  REFUSED("ids cannot have", gridloom_plan_gather_scatter(comm, SIZE_MAX, (int64_t[]){1}, NULL, &plan));
  REFUSED("entries", gridloom_plan_from_lists(comm, SIZE_MAX, 0, NULL, 0, NULL, NULL, &plan));
  const gridloom_list lists[] = {{1, 1, SIZES(0)}, {0, 1, SIZES(2)}, {0, 1, NULL}, {SIZE_MAX, 1, SIZES(SIZE_MAX)}};
  for (size_t i = 0; i < COUNT(lists); i++) REFUSED("", gridloom_plan_from_lists(comm, 2, 1, lists + i, 1, lists + i, NULL, &plan));
  void *arrived;
  REFUSED("one byte", gridloom_route(comm, n, 1, 0, SIZES(0), &arrived, n));
  REFUSED("cannot have", gridloom_route(comm, n, 2, SIZE_MAX, SIZES(0, 0), &arrived, n));
  REFUSED("only 1", gridloom_route(comm, n, 1, 1, SIZES(1), &arrived, n));
}

static void runs(gridloom_comm comm, gridloom_layout layout) {
  gridloom_plan fft, move, halo, sums;
  gridloom_box box;
  double a[16] = {1, 2, 3, 4}, b[16];
  size_t n;
  bool is_done;
  OK(gridloom_plan_fft(comm, 1, SIZES(4), F64, NULL, &fft));
  OK(gridloom_plan_redistribute(comm, layout, layout, F64, NULL, &move));
  OK(gridloom_plan_halo(comm, layout, GRIDLOOM_RECORD(8), NULL, &halo));
  OK(gridloom_plan_gather_scatter(comm, 2, (int64_t[]){1, 1}, NULL, &sums));
  const gridloom_array from = {a, 4, F64}, to = {b, 4, F64};
  REFUSED("elements", gridloom_forward(fft, a, 4, b, 4));
  REFUSED("elements", gridloom_forward(fft, a, 0, b, 0));
  gridloom_plan batch;
  OK(gridloom_plan_fft(comm, 1, SIZES(4), F64, OPTIONS("batch", "2"), &batch));
  const size_t too_few[] = {1, 4, 8};
  for (size_t i = 0; i < COUNT(too_few); i++) REFUSED("in place", gridloom_forward(batch, a, too_few[i], a, 6));
  REFUSED("in place", gridloom_backward(batch, a, 3, a, 12));
  OK(gridloom_destroy(batch));
  REFUSED("elements", gridloom_forward(move, a, 3, b, 4));
  REFUSED("elements", gridloom_forward(move, a, 3, a, 3));
  REFUSED("elements", gridloom_update(halo, a, 5));
  REFUSED("elements", gridloom_update(halo, a, SIZE_MAX));
  REFUSED("values", gridloom_apply(sums, GRIDLOOM_ADD, a, 3, F64));
  REFUSED("null", gridloom_forward(fft, NULL, 4, b, 3));
  REFUSED("aligned", gridloom_forward(move, (char *)a + 1, 4, b, 4));
  REFUSED("overlap", gridloom_forward(move, a, 4, a + 1, 4));
  REFUSED("must hold complex128", gridloom_run(fft, GRIDLOOM_FORWARD, 1, 1, &from, &to));
  const gridloom_array small = {a, 4, GRIDLOOM_RECORD(2)};
  REFUSED("records of 2 bytes, but", gridloom_run(move, GRIDLOOM_FORWARD, 1, 1, &small, &to));
  REFUSED("records of 2 bytes, but", gridloom_run(halo, GRIDLOOM_UPDATE, 1, 1, NULL, &small));
  REFUSED("cannot be combined", gridloom_accumulate(halo, a, 4));
  REFUSED("cannot be combined", gridloom_apply(sums, GRIDLOOM_ADD, a, 2, GRIDLOOM_INT8));
  REFUSED("cannot be combined", gridloom_gather_scatter_reserve(sums, GRIDLOOM_INT8, 1));
  REFUSED("components", gridloom_gather_scatter_reserve(sums, F64, SIZE_MAX));
  REFUSED("need a dtype", gridloom_apply(sums, GRIDLOOM_ADD, a, 2, GRIDLOOM_ANY));
  REFUSED("complex", gridloom_apply(sums, GRIDLOOM_MIN, a, 2, GRIDLOOM_COMPLEX64));
  REFUSED("components", gridloom_run(sums, GRIDLOOM_ADD, 0, 1, NULL, &to));
  REFUSED("components", gridloom_run(sums, GRIDLOOM_ADD, SIZE_MAX, 2, NULL, (gridloom_array[]){from, to}));
  REFUSED("components", gridloom_run(move, GRIDLOOM_FORWARD, 2, 1, &from, &to));
  REFUSED("no action", gridloom_run(move, GRIDLOOM_FORWARD + GRIDLOOM_TRANSPOSED, 1, 1, &from, &to));
  REFUSED("cannot take that action", gridloom_update(move, a, 4));
  REFUSED("at least one array", gridloom_run(move, GRIDLOOM_FORWARD, 1, 0, NULL, NULL));
  REFUSED("from is null", gridloom_run(move, GRIDLOOM_FORWARD, 1, 1, NULL, &to));
  REFUSED("not in flight", gridloom_test(fft, &is_done));
  REFUSED("not in flight", gridloom_finish(fft));
  REFUSED("on the CPU", gridloom_on_stream(fft, NULL));
  REFUSED("on the CPU", gridloom_after_event(halo, NULL));
  REFUSED("no side", gridloom_plan_box(fft, 5, &box));
  REFUSED("no layout", gridloom_plan_box(sums, GRIDLOOM_INPUT, &box));
  REFUSED("no FFT", gridloom_fft_in_place_len(move, &n));
  REFUSED("no transpose", gridloom_transpose_grid(move, 1, &n));
  REFUSED("no gather-scatter", gridloom_gather_scatter_reserve(fft, F64, 1));
  REFUSED("no such axis", gridloom_fft_weights(fft, 1, 3, b));
  REFUSED("room for 2", gridloom_fft_weights(fft, 0, 2, b));
  REFUSED("length", gridloom_fft_wavenumbers(fft, 0, 0, 3, b));
  /* With one rank, nothing was poisoned. */
  OK(gridloom_forward(fft, a, 4, b, 3));
  EXPECT(b[0] == 10 && b[2] == -2 && b[3] == 2);
}

void refusals(void) {
  gridloom_comm comm;
  gridloom_layout layout;
  OK(gridloom_comm_solo(&comm));
  OK(gridloom_layout_create(1, SIZES(4), SIZES(0), SIZES(4), &layout));
  handles(comm, layout);
  plans(comm, layout);
  runs(comm, layout);
}

void one_rank_is_wrong(group all) {
  const bool errs = all.rank == 1;
  const size_t *shape = SIZES(4, 4), *grid = SIZES(all.size, 1);
  gridloom_layout layout;
  gridloom_plan plan;
  double sum = 1;
  size_t n[8];
  void *arrived;
  int dtype;
#define UNLESS_ERRS(right) (errs ? 0 : (right))
#define ALL_HEAR(...) REFUSED("rank 1: ", __VA_ARGS__)
  ALL_HEAR(gridloom_layout_split(all.comm, 2, shape, UNLESS_ERRS(grid), &layout));
  ALL_HEAR(gridloom_layout_split(all.comm, 2, shape, grid, UNLESS_ERRS(&layout)));
  OK(gridloom_layout_split(all.comm, 2, shape, grid, &layout));
  ALL_HEAR(gridloom_plan_fft(all.comm, 2, SIZES(4, 4 + errs), F64, NULL, &plan));
  ALL_HEAR(gridloom_plan_fft(all.comm, 2, shape, UNLESS_ERRS(F64), NULL, &plan));
  ALL_HEAR(gridloom_plan_fft(all.comm, 2, shape, F64 + 2 * errs, NULL, &plan));
  ALL_HEAR(gridloom_plan_fft(all.comm, 2, shape, F64, errs ? OPTIONS("colour", "red") : NULL, &plan));
  ALL_HEAR(gridloom_plan_fft(all.comm, 2, shape, F64, NULL, UNLESS_ERRS(&plan)));
  ALL_HEAR(errs ? gridloom_plan_halo(all.comm, layout, F64, NULL, &plan) : gridloom_plan_fft(all.comm, 2, shape, F64, NULL, &plan));
  ALL_HEAR(gridloom_plan_transpose(all.comm, 2, shape, 1, 2 * errs, F64, NULL, &plan));
  ALL_HEAR(gridloom_plan_halo(all.comm, UNLESS_ERRS(layout), F64, NULL, &plan));
  ALL_HEAR(gridloom_plan_redistribute(all.comm, layout, UNLESS_ERRS(layout), F64, NULL, &plan));
  ALL_HEAR(gridloom_plan_gather_scatter(all.comm, errs, NULL, NULL, &plan));
  ALL_HEAR(gridloom_plan_from_lists(all.comm, 1, errs, NULL, 0, NULL, NULL, &plan));
  OK(gridloom_plan_gather_scatter(all.comm, 0, NULL, NULL, &plan));
  ALL_HEAR(gridloom_gather_scatter_reserve(plan, UNLESS_ERRS(F64), 2));
  ALL_HEAR(gridloom_route(all.comm, &sum, 1, 8, UNLESS_ERRS(SIZES(0)), &arrived, n));
  ALL_HEAR(gridloom_save(all.comm, UNLESS_ERRS("never.npy"), layout, &(gridloom_array){NULL, 0, F64}));
  ALL_HEAR(gridloom_file_header(all.comm, "never.npy", n, n, UNLESS_ERRS(&dtype)));
  ALL_HEAR(gridloom_comm_sum(all.comm, UNLESS_ERRS(&sum), 1));
  OK(gridloom_comm_sum(all.comm, &sum, 1));
  EXPECT(sum == all.size);
}

/* Rank 1 errs in a gather to rank 0. The ranks above it need nothing from it, and go on to the barrier. */
void wrong_run(group all, int fault, void (*barrier)(void)) {
  gridloom_layout each, first;
  gridloom_plan plan;
  double mine = 1, gathered[8];
  OK(gridloom_layout_split(all.comm, 1, &all.size, &all.size, &each));
  OK(gridloom_layout_create(1, &all.size, SIZES(0), SIZES(all.rank ? 0 : all.size), &first));
  OK(gridloom_plan_redistribute(all.comm, each, first, F64, OPTIONS("method", "shared"), &plan));
  gridloom_array from = {&mine, 1, F64}, to = {gathered, all.rank ? 0 : all.size, F64};
  if (all.rank == 1) from = (gridloom_array[RUN_FAULTS]){{&mine, 0, F64}, {NULL, 1, F64}, {&mine, 1, -1}}[fault];
  if (all.rank < 2) barrier();
  int status = gridloom_run(plan, GRIDLOOM_FORWARD, 1, 1, &from, &to);
  if (all.rank >= 2) barrier();
  barrier();
  EXPECT(status == (all.rank == 0 ? GRIDLOOM_ERROR_POISONED : all.rank == 1 ? GRIDLOOM_ERROR_ARGUMENT : GRIDLOOM_OK));
  FAILS(GRIDLOOM_ERROR_POISONED, "rank 1 failed", gridloom_comm_sum(all.comm, &mine, 1));
}
