/* What the test programs share. They run on 4 ranks, and end by printing "checked". */
#define _POSIX_C_SOURCE 200809L
#include <complex.h>
#include <dtfft.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

#define CHECK(condition)                                                              \
  do {                                                                                \
    if (!(condition)) {                                                               \
      fprintf(stderr, "rank %d, %s:%d: %s\n", rank, __FILE__, __LINE__, #condition); \
      exit(1);                                                                        \
    }                                                                                 \
  } while (0)

static int rank;

static inline void begin(void) {
  int size;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  CHECK(size == 4);
  /* The library's reports do not go through this buffer. */
  setvbuf(stdout, NULL, _IOLBF, 0);
}

static inline int end(void) {
  MPI_Finalize();
  if (rank == 0) puts("checked");
  return 0;
}

static inline dtfft_config_t defaults(void) {
  dtfft_config_t config;
  DTFFT_CALL(dtfft_create_config(&config))
  return config;
}

static inline MPI_Comm cartesian(int ndims, const int* dims) {
  const int periods[4] = {0};
  MPI_Comm comm;
  MPI_Cart_create(WORLD, ndims, dims, periods, 0, &comm);
  return comm;
}

static inline dtfft_pencil_t pencil_of(dtfft_plan_t plan, dtfft_layout_t layout) {
  dtfft_pencil_t pencil;
  DTFFT_CALL(dtfft_get_pencil(plan, layout, &pencil))
  return pencil;
}

static inline void* allocate(dtfft_plan_t plan) {
  size_t bytes;
  void* memory = NULL;
  DTFFT_CALL(dtfft_get_alloc_bytes(plan, &bytes))
  if (bytes > 0) DTFFT_CALL(dtfft_mem_alloc(plan, bytes, &memory))
  return memory;
}

/* Uneven bricks that split x and z, and are not in the order of the ranks. */
static inline dtfft_pencil_t brick_of(const int32_t* dims) {
  const int is_right = rank % 2 == 0, is_top = rank < 2;
  dtfft_pencil_t brick;
  brick.ndims = 3;
  brick.starts[0] = is_right ? 3 : 0, brick.counts[0] = is_right ? dims[0] - 3 : 3;
  brick.starts[1] = 0, brick.counts[1] = dims[1];
  brick.starts[2] = is_top ? 2 : 0, brick.counts[2] = is_top ? dims[2] - 2 : 2;
  return brick;
}

/* Where element i of a pencil lies in a whole array of this shape, with x fastest. */
static inline size_t position(dtfft_pencil_t pencil, size_t i, const int32_t* dims) {
  size_t at[3] = {0};
  for (int step = 0; step < pencil.ndims; i /= pencil.counts[step++])
    at[(pencil.dim - 1 + step) % pencil.ndims] = pencil.starts[step] + i % pencil.counts[step];
  return at[0] + dims[0] * (at[1] + dims[1] * at[2]);
}
