/* Seeded random calls of the C interface, against the definition. Every rank draws the ids and values of all ranks.

   usage: random_calls SEEDS [peer]

   With "peer" the program keeps to what gslib itself gets right, so that gslib can check the definition. */
#include <float.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>

#include "interface.h"

enum { MOST_RANKS = 8, MOST_ENTRIES = 60, MOST_VALUES = 4, HANDLES = 3, RUNS = 12 };
enum { PLAIN, VEC, MANY, FORMS };
/* Each array has this after its last value. */
enum { GUARD = 77 };

struct mesh {
  struct comm comm;
  int method, counts[MOST_RANKS];
  id ids[MOST_RANKS][MOST_ENTRIES];
  struct gs_data *handle;
};

struct run {
  const struct mesh *mesh;
  int form, type, op, transpose, width, request;
  double given[MOST_RANKS][MOST_ENTRIES][MOST_VALUES];
  void *arrays[MOST_VALUES];
  struct buffer buffer;
};

static uint64_t state;
static int is_peer;

static int below(int bound) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % bound;
}

#define EACH_ENTRY(mesh, rank, entry)                      \
  for (int rank = 0; rank < (int)(mesh)->comm.size; rank++) \
    for (int entry = 0; entry < (mesh)->counts[rank]; entry++)

static int first_entry(const struct mesh *mesh, int rank, id wanted) {
  for (int entry = 0; entry < mesh->counts[rank]; entry++)
    if (mesh->ids[rank][entry] == wanted) return entry;
  return -1;
}

/* Of the k ranks with an unflagged member, number id mod k keeps its first. */
static void leave_one_unflagged(struct mesh *mesh) {
  const struct mesh before = *mesh;
  EACH_ENTRY(mesh, rank, entry) {
    const id own = before.ids[rank][entry];
    int holders = 0, lower = 0;
    if (own <= 0) continue;
    for (int other = 0; other < (int)mesh->comm.size; other++)
      if (first_entry(&before, other, own) >= 0) holders++, lower += other < rank;
    if (own % holders != lower || first_entry(&before, rank, own) != entry) mesh->ids[rank][entry] = -own;
  }
}

/* A peer sends one value for each id that it has unflagged and this rank has at all. */
static void check_messages(const struct mesh *mesh) {
  int count, sizes[MOST_RANKS], expected = 0;
  const int own = mesh->comm.rank;
  pw_data_nmsg(mesh->handle, &count);
  pw_data_size(mesh->handle, sizes);
  for (int peer = 0; peer < (int)mesh->comm.size; peer++) {
    int size = 0;
    for (int entry = 0; peer != own && entry < mesh->counts[peer]; entry++) {
      const id sent = mesh->ids[peer][entry];
      size += sent > 0 && first_entry(mesh, peer, sent) == entry &&
              (first_entry(mesh, own, sent) >= 0 || first_entry(mesh, own, -sent) >= 0);
    }
    if (size > 0) CHECK(expected < count && sizes[expected++] == size);
  }
  CHECK(count == expected);
}

static void set_up(struct mesh *mesh, MPI_Comm parent) {
  enum { AS_GIVEN, BY_OPTION, BY_CALL };
  const int points = 8 + below(80), unique = below(2) ? AS_GIVEN : 1 + below(2);
  /* gslib's option unique goes wrong where ids are flagged already. */
  const int flagged = is_peer && unique == BY_OPTION ? 0 : below(3) * 30;
  const id spacing = below(2) ? 1 : sizeof(id) == 8 ? (id)1099511627791 : 1000003;
  id ids[MOST_ENTRIES];
  MPI_Comm own;
  MPI_Comm_dup(parent, &own);
  mesh->comm = comm_of(own);
  mesh->method = below(2) ? PAIRWISE : below(METHODS);
  for (int rank = 0; rank < (int)mesh->comm.size; rank++) mesh->counts[rank] = below(6) ? below(MOST_ENTRIES) : 0;
  EACH_ENTRY(mesh, rank, entry) {
    mesh->ids[rank][entry] = below(points) * spacing;
    if (below(100) < flagged) mesh->ids[rank][entry] *= -1;
  }

  const int count = mesh->counts[mesh->comm.rank];
  const id *expected = mesh->ids[mesh->comm.rank];
  memcpy(ids, expected, count * sizeof(id));
  if (unique == BY_CALL) gs_unique(count ? ids : NULL, count, &mesh->comm), leave_one_unflagged(mesh);
  mesh->handle = gs_setup(count ? ids : NULL, count, &mesh->comm, unique == BY_OPTION, mesh->method, 0);
  CHECK(memcmp(ids, expected, count * sizeof(id)) == 0);
  if (unique == BY_OPTION) leave_one_unflagged(mesh);
  /* Nek5000 takes a handle to begin with its communicator. */
  const struct comm *start = (const struct comm *)mesh->handle;
  CHECK(start->rank == mesh->comm.rank && start->size == mesh->comm.size && comm_of(start->handle).size == start->size);
  /* The handle needs neither the ids nor the communicator any more. */
  memset(ids, 1, sizeof ids);
  MPI_Comm_free(&own);
  if (mesh->method == PAIRWISE) check_messages(mesh);
}

static double combined(int op, double a, double b) {
  if (op != PREFIX) return op == ADD ? a + b : op == MUL ? a * b : (op == MIN) == (a < b) ? a : b;
  if (a == 0 || b == 0) return a + b;
  return a == b ? a : a > b ? combined(op, (long)a / 2, b) : combined(op, a, (long)b / 2);
}

static double identity(int op, int type) {
  const double highest[] = {DBL_MAX, FLT_MAX, INT_MAX, (double)LONG_MAX, (double)LLONG_MAX};
  return op == MIN ? highest[type] : op == MAX ? -highest[type] - (type == INT) : op == MUL;
}

static double load(int type, const void *array, int i) {
  return type == DOUBLE  ? ((const double *)array)[i]
         : type == FLOAT ? (double)((const float *)array)[i]
         : type == INT   ? (double)((const int *)array)[i]
                         : (double)((const int64_t *)array)[i];
}

static void store(int type, void *array, int i, double value) {
  if (type == DOUBLE) ((double *)array)[i] = value;
  if (type == FLOAT) ((float *)array)[i] = value;
  if (type == INT) ((int *)array)[i] = value;
  if (type >= LONG) ((int64_t *)array)[i] = value;
}

/* The array and the index of an entry's value. */
#define PLACE(run, entry, value) \
  (run)->arrays[(run)->form == MANY ? value : 0], (run)->form == MANY ? entry : (entry) * (run)->width + value

static int array_length(const struct run *run) {
  return run->mesh->counts[run->mesh->comm.rank] * (run->form == MANY ? 1 : run->width);
}

/* The values are small whole numbers, so that every order of combining them is exact. */
static void begin(struct run *run, const struct mesh *mesh, int is_start) {
  *run = (struct run){.mesh = mesh, .form = below(FORMS)};
  run->type = below(TYPES), run->op = below(OPERATORS), run->transpose = below(2);
  run->width = run->form == PLAIN ? 1 : is_peer + below(MOST_VALUES + 1 - is_peer);
  for (int array = 0; array < MOST_VALUES; array++) {
    run->arrays[array] = calloc(array_length(run) + 1, 8);
    store(run->type, run->arrays[array], array_length(run), GUARD);
  }
  EACH_ENTRY(mesh, rank, entry) for (int value = 0; value < run->width; value++) {
    const int factors[] = {1, -1, 1, -1, 1, 2}, node = below(8) ? 0x5a000 + below(1 << 13) : 0, levels = below(14);
    const double given = run->op == MUL ? factors[below(6)] : run->op == PREFIX ? node >> levels : below(201) - 100;
    run->given[rank][entry][value] = given;
    if (rank == (int)mesh->comm.rank) store(run->type, PLACE(run, entry, value), given);
  }
#define AS_DRAWN run->type, run->op, run->transpose, mesh->handle, &run->buffer
  if (is_start) {
    if (run->form == PLAIN) igs(run->arrays[0], AS_DRAWN, &run->request);
    if (run->form == VEC) igs_vec(run->arrays[0], run->width, AS_DRAWN, &run->request);
    if (run->form == MANY) igs_many(run->arrays, run->width, AS_DRAWN, &run->request);
  } else {
    if (run->form == PLAIN) gs(run->arrays[0], AS_DRAWN);
    if (run->form == VEC) gs_vec(run->arrays[0], run->width, AS_DRAWN);
    if (run->form == MANY) gs_many(run->arrays, run->width, AS_DRAWN);
  }
}

static void check(struct run *run) {
  const struct mesh *mesh = run->mesh;
  const int own = mesh->comm.rank;
  for (int index = 0; index < mesh->counts[own]; index++) {
    const id group = mesh->ids[own][index];
    const int is_written = group > 0 || (group < 0 && !run->transpose);
    /* gslib keeps partial results in flagged entries. */
    if (is_peer && group < 0 && !is_written) continue;
    for (int value = 0; value < run->width; value++) {
      double expected = is_written ? identity(run->op, run->type) : run->given[own][index][value];
      EACH_ENTRY(mesh, rank, entry) {
        const id member = mesh->ids[rank][entry];
        if (is_written && llabs(member) == llabs(group) && (member > 0 || run->transpose))
          expected = combined(run->op, expected, run->given[rank][entry][value]);
      }
      CHECK(load(run->type, PLACE(run, index, value)) == expected);
    }
  }
  for (int array = 0; array < MOST_VALUES; array++) {
    CHECK(load(run->type, run->arrays[array], array_length(run)) == GUARD);
    free(run->arrays[array]);
  }
  free(run->buffer.memory);
}

static void try_seed(int seed) {
  static struct mesh meshes[HANDLES];
  static struct run runs[HANDLES];
  const struct comm world = comm_of(MPI_COMM_WORLD);
  MPI_Comm part;
  MPI_Comm_split(MPI_COMM_WORLD, seed % 3 ? 0 : world.rank % 2, seed % 2 ? world.rank : -world.rank, &part);
  state = seed;
  for (int i = 0; i < HANDLES; i++) set_up(&meshes[i], part);

  for (int round = 0; round < RUNS; round++) {
    int is_started[HANDLES];
    for (int i = 0; i < HANDLES; i++) {
      /* gslib starts only pairwise runs, and one at a time on a handle. */
      const struct mesh *mesh = &meshes[is_peer ? i : below(HANDLES)];
      is_started[i] = below(2) && (!is_peer || mesh->method == PAIRWISE);
      begin(&runs[i], mesh, is_started[i]);
    }
    /* Each rank waits in an order of its own. */
    for (int step = 0; step < HANDLES; step++) {
      const int i = (step + round + world.rank) % HANDLES;
      if (is_started[i]) gs_wait(runs[i].request);
      check(&runs[i]);
    }
  }
  for (int i = 0; i < HANDLES; i++) gs_free(meshes[(i + world.rank) % HANDLES].handle);
  MPI_Comm_free(&part);
}

/* Rank 0 waits for a run while the others are in a call of the program's own, and not yet waiting. */
static void wait_beside_a_barrier(void) {
  enum { COUNT = 100000 };
  static id ids[COUNT];
  static double values[COUNT];
  const struct comm world = comm_of(MPI_COMM_WORLD);
  for (int i = 0; i < COUNT; i++) ids[i] = i + 1;
  for (int method = PAIRWISE; method <= (is_peer ? PAIRWISE : CRYSTAL_ROUTER); method++) {
    struct gs_data *handle = gs_setup(ids, COUNT, &world, 0, method, 0);
    int request;
    for (int i = 0; i < COUNT; i++) values[i] = i;
    igs(values, DOUBLE, ADD, 0, handle, NULL, &request);
    if (world.rank == 0) gs_wait(request);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world.rank != 0) gs_wait(request);
    for (int i = 0; i < COUNT; i++) CHECK(values[i] == (double)i * world.size);
    gs_free(handle);
  }
}

int main(int count, char **words) {
  MPI_Init(NULL, NULL);
  CHECK(count > 1 && comm_of(MPI_COMM_WORLD).size <= MOST_RANKS);
  is_peer = count > 2;
  for (int seed = 0; seed < atoi(words[1]); seed++) try_seed(seed);
  wait_beside_a_barrier();
  MPI_Finalize();
  puts("checked");
  return 0;
}
