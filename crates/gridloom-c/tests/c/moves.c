/* Layouts, redistributions, workspaces and files, on values that tell their global index. */
#include "suite.h"

enum { ROOM = 1024 };

static void fill(const gridloom_box *box, int32_t *data, int32_t first) {
  FOR_POINTS(p, *box) data[p.place] = first + p.number;
}

/* Checks the values and then spoils them, so that the next run must write them again. */
static bool holds(const gridloom_box *box, int32_t *data, int32_t first) {
  FOR_POINTS(p, *box) {
    if (data[p.place] != first + (int32_t)p.number) return false;
    data[p.place] = -1;
  }
  return true;
}

/* Makes a layout of 5 by 6 points with ghosts and padding, stored column by column. */
static gridloom_layout slabs(group all, gridloom_box *box) {
  gridloom_layout layout;
  OK(gridloom_layout_split(all.comm, 2, SIZES(5, 6), SIZES(all.size, 1), &layout));
  OK(gridloom_layout_set_order(layout, 2, SIZES(1, 0)));
  OK(gridloom_layout_set_ghosts(layout, 2, SIZES(1, 0), SIZES(2, 1)));
  OK(gridloom_layout_set_row_padding(layout, 4));
  OK(gridloom_layout_box(layout, box));
  size_t starts[16], counts[16], owner, start = 0;
  OK(gridloom_layout_boxes(layout, 2 * all.size, starts, counts));
  for (size_t rank = 0; rank < all.size; rank++) {
    size_t count = 5 / all.size + (rank >= all.size - 5 % all.size);
    EXPECT(starts[2 * rank] == start && counts[2 * rank] == count && counts[2 * rank + 1] == 6);
    OK(gridloom_layout_owner(layout, 2, SIZES(start, 5), &owner));
    EXPECT(owner == rank && (rank != all.rank || (box->start[0] == start && box->count[0] == count)));
    start += count;
  }
  EXPECT(box->strides[0] == 1 && box->strides[1] == box->count[0] + 7 && box->len == 7 * box->strides[1]);
  EXPECT(box->row_padding == 4 && box->low_ghosts[0] == 1 && box->high_ghosts[0] == 2 && box->order[0] == 1);
  return layout;
}

/* Makes a layout that puts all points on one rank. */
static gridloom_layout gathered(group all, size_t rank, gridloom_box *box) {
  gridloom_layout layout;
  OK(gridloom_layout_create(2, SIZES(5, 6), SIZES(0, 0), SIZES(all.rank == rank ? 5 : 0, 6), &layout));
  OK(gridloom_layout_box(layout, box));
  return layout;
}

static void every_way(gridloom_plan plan) {
  gridloom_box from, to;
  int32_t a[2][ROOM], b[2][ROOM];
  OK(gridloom_plan_box(plan, GRIDLOOM_INPUT, &from));
  OK(gridloom_plan_box(plan, GRIDLOOM_OUTPUT, &to));
  fill(&from, a[0], 0);
  OK(gridloom_forward(plan, from.len ? a[0] : NULL, from.len, to.len ? b[0] : NULL, to.len));
  EXPECT(holds(&from, a[0], 0) && holds(&to, b[0], 0));
  fill(&to, b[0], 7);
  OK(gridloom_backward(plan, b[0], to.len, a[0], from.len));
  EXPECT(holds(&from, a[0], 7));

  fill(&from, a[0], 1);
  OK(gridloom_forward(plan, a[0], from.len, a[0], to.len));
  EXPECT(holds(&to, a[0], 1));

  gridloom_array sources[2], targets[2];
  for (int f = 0; f < 2; f++) {
    sources[f] = (gridloom_array){a[f], from.len, GRIDLOOM_INT32};
    targets[f] = (gridloom_array){b[f], to.len, GRIDLOOM_INT32};
    fill(&from, a[f], 100 * f);
  }
  OK(gridloom_start(plan, GRIDLOOM_FORWARD, 1, 2, sources, targets));
  REFUSED("in flight", gridloom_start(plan, GRIDLOOM_FORWARD, 1, 2, sources, targets));
  for (bool is_done = false; !is_done;) OK(gridloom_test(plan, &is_done));
  OK(gridloom_finish(plan));
  REFUSED("not in flight", gridloom_finish(plan));
  EXPECT(holds(&to, b[0], 0) && holds(&to, b[1], 100));
}

static void transposes(group all) {
  gridloom_plan first, second;
  gridloom_box middle[2];
  gridloom_options options = OPTIONS("in_place", "1");
  gridloom_workspace shared;
  size_t grid[2], bytes, held;
  OK(gridloom_workspace_create(0, &shared));
  OK(gridloom_options_set_workspace(options, "workspace", shared));
  OK(gridloom_plan_transpose(all.comm, 3, SIZES(4, 5, 6), 2, 1, GRIDLOOM_INT32, options, &first));
  OK(gridloom_transpose_grid(first, 2, grid));
  OK(gridloom_options_set_sizes(options, "grid", 2, grid));
  OK(gridloom_plan_transpose(all.comm, 3, SIZES(4, 5, 6), 1, 0, GRIDLOOM_INT32, options, &second));
  OK(gridloom_plan_box(first, GRIDLOOM_OUTPUT, &middle[0]));
  OK(gridloom_plan_box(second, GRIDLOOM_INPUT, &middle[1]));
  EXPECT(grid[0] * grid[1] == all.size && middle[0].count[1] == 5 && middle[0].strides[1] == 1);
  EXPECT(!memcmp(&middle[0], &middle[1], sizeof *middle));
  OK(gridloom_plan_workspace_bytes(first, &bytes));
  OK(gridloom_workspace_bytes(shared, &held));
  EXPECT(bytes >= 4 * middle[0].len / 2 && held > 0);
  OK(gridloom_destroy(shared));
  every_way(first);
  every_way(second);
  /* Some ranks hold nothing on one side, or on both. */
  OK(gridloom_plan_transpose(all.comm, 2, SIZES(1, 2), 1, 0, GRIDLOOM_INT32, NULL, &first));
  every_way(first);
}

/* Two fields of records, through memory that is lent. */
static void records(group all) {
  typedef char record[3];
  record a[2 * ROOM], b[2 * ROOM];
  gridloom_options options = OPTIONS("fields", "2", "method", "p2p");
  gridloom_workspace borrowing;
  gridloom_plan plan;
  gridloom_box from, to;
  size_t bytes;
  int dtype;
  const char *report;
  OK(gridloom_workspace_create(1, &borrowing));
  OK(gridloom_options_set_workspace(options, "workspace", borrowing));
  OK(gridloom_plan_redistribute(all.comm, slabs(all, &from), gathered(all, 0, &to), GRIDLOOM_RECORD(3), options, &plan));
  OK(gridloom_plan_dtype(plan, GRIDLOOM_OUTPUT, &dtype));
  EXPECT(dtype == GRIDLOOM_RECORD(3));
  OK(gridloom_workspace_bytes(borrowing, &bytes));
  void *spare = malloc(bytes);
  OK(gridloom_workspace_lend(borrowing, spare, bytes));
  for (int f = 0; f < 2; f++) FOR_POINTS(p, from) memcpy(a[f * from.len + p.place], (record){p.number, f, 9}, 3);
  OK(gridloom_forward(plan, a, 2 * from.len, b, 2 * to.len));
  for (int f = 0; f < 2; f++) FOR_POINTS(p, to) EXPECT(!memcmp(b[f * to.len + p.place], (record){p.number, f, 9}, 3));
  OK(gridloom_workspace_lend(borrowing, NULL, 0));
  free(spare);
  OK(gridloom_plan_report(plan, &report));
  EXPECT(strstr(report, "\"method\":\"p2p\""));
}

void moves(group all) {
  gridloom_box box, planned;
  gridloom_layout source = slabs(all, &box), target = gathered(all, all.size - 1, &box);
  gridloom_plan plan;
  OK(gridloom_plan_redistribute(all.comm, source, target, GRIDLOOM_INT32, NULL, &plan));
  OK(gridloom_destroy(source));
  OK(gridloom_destroy(target));
  every_way(plan);
  OK(gridloom_plan_layout(plan, GRIDLOOM_OUTPUT, &target));
  OK(gridloom_layout_box(target, &planned));
  EXPECT(!memcmp(&box, &planned, sizeof box));
  transposes(all);
  records(all);
}

void files(group all) {
  gridloom_box from, to;
  gridloom_layout source = slabs(all, &from), target = gathered(all, 0, &to);
  int32_t a[ROOM], stored[30];
  double b[ROOM];
  size_t axes, shape[GRIDLOOM_MAX_AXES];
  int dtype;
  char path[32];
  snprintf(path, sizeof path, "on-%zu.npy", all.size);
  fill(&from, a, 1);
  OK(gridloom_save(all.comm, path, source, &(gridloom_array){a, from.len, GRIDLOOM_INT32}));
  FILE *file = fopen(path, "rb");
  EXPECT(file && !fseek(file, -(long)sizeof stored, SEEK_END) && fread(stored, sizeof stored, 1, file) && !fclose(file));
  for (int i = 0; i < 30; i++) EXPECT(stored[i] == 1 + i);

  OK(gridloom_file_header(all.comm, path, &axes, shape, &dtype));
  EXPECT(axes == 2 && shape[0] == 5 && shape[1] == 6 && dtype == GRIDLOOM_INT32);
  OK(gridloom_load(all.comm, path, target, &(gridloom_array){to.len ? b : NULL, to.len, GRIDLOOM_FLOAT64}));
  FOR_POINTS(p, to) EXPECT(b[p.place] == 1 + p.number);

  gridloom_array array = {a, from.len, GRIDLOOM_INT32};
  FAILS(GRIDLOOM_ERROR_FILE, "absent.npy", gridloom_load(all.comm, "absent.npy", source, &array));
  FAILS(GRIDLOOM_ERROR_FILE, "absent.npy", gridloom_file_header(all.comm, "absent.npy", &axes, shape, &dtype));
  array.len -= all.rank == 0;
  REFUSED("elements", gridloom_load(all.comm, path, source, &array));
  REFUSED("elements", gridloom_save(all.comm, path, source, &array));
  array = (gridloom_array){a, from.len, all.rank == 0 ? GRIDLOOM_ANY : GRIDLOOM_INT32};
  REFUSED("", gridloom_load(all.comm, path, source, &array));
  REFUSED("", gridloom_save(all.comm, path, source, &array));
}
