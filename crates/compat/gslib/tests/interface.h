/* What the test programs need of gslib's interface. By default it has Nek5000's names and integers; with OTHER_BUILD it has
   no prefix, 64-bit counts and 32-bit ids. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef WITHOUT_MPI
typedef int MPI_Comm;
#else
#include <mpi.h>
#endif

#ifdef OTHER_BUILD
typedef unsigned long count_t;
typedef int id;
#else
typedef unsigned count_t;
typedef long long id;
#define gs_setup gslib_gs_setup
#define gs_unique gslib_gs_unique
#define gs gslib_gs
#define gs_vec gslib_gs_vec
#define gs_many gslib_gs_many
#define igs gslib_igs
#define igs_vec gslib_igs_vec
#define igs_many gslib_igs_many
#define gs_wait gslib_gs_wait
#define gs_free gslib_gs_free
#define gs_hf2c gslib_gs_hf2c
#define pw_data_nmsg gslib_pw_data_nmsg
#define pw_data_size gslib_pw_data_size
#endif

enum { DOUBLE, FLOAT, INT, LONG, LONG_LONG, TYPES };
enum { ADD, MUL, MIN, MAX, PREFIX, OPERATORS };
enum { AUTO, PAIRWISE, CRYSTAL_ROUTER, ALL_REDUCE, METHODS };

struct comm {
  count_t rank, size;
  MPI_Comm handle;
};
struct buffer {
  void *memory;
  size_t used, room;
};
struct gs_data;

#define HOW int type, int op, unsigned transpose, struct gs_data *, struct buffer *
struct gs_data *gs_setup(const id *, count_t, const struct comm *, int unique, int method, int verbose);
void gs_unique(id *, count_t, const struct comm *);
void gs(void *, HOW);
void gs_vec(void *, unsigned, HOW);
void gs_many(void *const *, unsigned, HOW);
void igs(void *, HOW, int *request);
void igs_vec(void *, unsigned, HOW, int *request);
void igs_many(void *const *, unsigned, HOW, int *request);
void gs_wait(int request);
void gs_free(struct gs_data *);
struct gs_data *gs_hf2c(int);
void pw_data_nmsg(struct gs_data *, int *);
void pw_data_size(struct gs_data *, int *);

#define CHECK(condition)                                              \
  do {                                                                \
    if (!(condition)) {                                               \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      exit(2);                                                        \
    }                                                                 \
  } while (0)

#ifndef WITHOUT_MPI
static inline struct comm comm_of(MPI_Comm handle) {
  int rank, size;
  MPI_Comm_rank(handle, &rank);
  MPI_Comm_size(handle, &size);
  return (struct comm){rank, size, handle};
}
#endif
