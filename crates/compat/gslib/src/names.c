/* gslib's gather-scatter functions, under the names and with the integers that gslib's own configuration macros choose.
   Each passes its arguments to exports.rs.

   This one object defines all that gslib's gs.o does. A linker that has taken it therefore never takes gs.o, and no handle
   of one library can reach the other. */
#include <stddef.h>
#include <stdint.h>

#define JOINED_AS_GIVEN(a, b) a##b
#define JOINED(a, b) JOINED_AS_GIVEN(a, b)

#ifndef GSLIB_PREFIX
#define GSLIB_PREFIX
#endif
#ifndef GSLIB_FPREFIX
#define GSLIB_FPREFIX
#endif
#define C_NAME(name) JOINED(GSLIB_PREFIX, name)
#if defined GSLIB_UPCASE
#define FORTRAN_NAME(lower, upper) JOINED(GSLIB_FPREFIX, upper)
#elif defined GSLIB_UNDERSCORE
#define FORTRAN_NAME(lower, upper) JOINED(GSLIB_FPREFIX, lower##_)
#else
#define FORTRAN_NAME(lower, upper) JOINED(GSLIB_FPREFIX, lower)
#endif

/* gslib's sint, which is also its Fortran integer, and its uint. */
#if defined GSLIB_USE_LONG || defined GSLIB_USE_LONG_LONG
typedef int64_t integer;
typedef uint64_t length;
#else
typedef int32_t integer;
typedef uint32_t length;
#endif

/* gslib's slong. */
#if defined GSLIB_USE_GLOBAL_LONG || defined GSLIB_USE_GLOBAL_LONG_LONG
typedef int64_t id;
#else
typedef int32_t id;
#endif

/* The start of gslib's struct comm. Its MPI_Comm, which may be larger than an int, begins at `handle`. */
struct comm {
  length rank, size;
  int handle;
};

/* The structures of call.rs, ranks.rs and arguments.rs, which describe their members. */
struct call {
  const char *name;
  void (*die)(int status);
  int is_fortran, integer_bytes, id_bytes;
};
struct ranks {
  const void *handle;
  int64_t size;
};
struct run {
  int64_t handle;
  void *first;
  void *const *list;
  int64_t stride, fields, components, type, operation;
  int is_transposed, is_start;
  int *ticket;
};

int64_t gridloom_gslib_setup(const struct call *, struct ranks, const id *, int64_t count, int unique, int64_t method,
                             int verbose);
void gridloom_gslib_unique(const struct call *, struct ranks, id *, int64_t count);
void gridloom_gslib_run(const struct call *, const struct run *);
void gridloom_gslib_wait(const struct call *, int ticket);
void gridloom_gslib_free(const struct call *, int64_t handle);
int64_t gridloom_gslib_c_handle(const struct call *, int64_t handle);
int gridloom_gslib_messages(const struct call *, int64_t handle, int *sizes);
void gridloom_gslib_wrong_order(void);

/* gslib's way to end the program, which may call the program's own handler. It is null if gslib is not linked. */
void C_NAME(die)(int status) __attribute__((weak));

#define CALL(name, is_fortran) (&(const struct call){name, C_NAME(die), is_fortran, sizeof(integer), sizeof(id)})

/* C */

#define HOW int type, int operation, unsigned transpose, void *handle, void *buffer
#define RUN(called, ...)                                                                                    \
  const struct run run = {.handle = (intptr_t)handle, .type = type, .operation = operation,                 \
                          .is_transposed = transpose != 0, __VA_ARGS__};                                    \
  (void)buffer;                                                                                             \
  gridloom_gslib_run(CALL(called, 0), &run)
#define ONE(values, count) .first = values, .fields = 1, .components = count
#define MANY(arrays, count) .list = arrays, .fields = count, .components = 1
#define STARTED .is_start = 1, .ticket = ticket

static struct ranks ranks_of(const struct comm *comm) {
  return comm ? (struct ranks){&comm->handle, comm->size} : (struct ranks){NULL, 0};
}

void *C_NAME(gs_setup)(const id *ids, length count, const struct comm *comm, int unique, int method, int verbose) {
  return (void *)(intptr_t)gridloom_gslib_setup(CALL("gs_setup", 0), ranks_of(comm), ids, count, unique, method, verbose);
}

void C_NAME(gs_unique)(id *ids, length count, const struct comm *comm) {
  gridloom_gslib_unique(CALL("gs_unique", 0), ranks_of(comm), ids, count);
}

void C_NAME(gs)(void *u, HOW) { RUN("gs", ONE(u, 1)); }
void C_NAME(gs_vec)(void *u, unsigned n, HOW) { RUN("gs_vec", ONE(u, n)); }
void C_NAME(gs_many)(void *const *u, unsigned n, HOW) { RUN("gs_many", MANY(u, n)); }
void C_NAME(igs)(void *u, HOW, int *ticket) { RUN("igs", ONE(u, 1), STARTED); }
void C_NAME(igs_vec)(void *u, unsigned n, HOW, int *ticket) { RUN("igs_vec", ONE(u, n), STARTED); }
void C_NAME(igs_many)(void *const *u, unsigned n, HOW, int *ticket) { RUN("igs_many", MANY(u, n), STARTED); }
void C_NAME(gs_wait)(int ticket) { gridloom_gslib_wait(CALL("gs_wait", 0), ticket); }
void C_NAME(gs_free)(void *handle) { gridloom_gslib_free(CALL("gs_free", 0), (intptr_t)handle); }
void *C_NAME(gs_hf2c)(integer handle) { return (void *)(intptr_t)gridloom_gslib_c_handle(CALL("gs_hf2c", 1), handle); }

void C_NAME(pw_data_nmsg)(void *handle, int *count) {
  *count = gridloom_gslib_messages(CALL("pw_data_nmsg", 0), (intptr_t)handle, NULL);
}

void C_NAME(pw_data_size)(void *handle, int *sizes) {
  gridloom_gslib_messages(CALL("pw_data_size", 0), (intptr_t)handle, sizes);
}

/* Fortran */

#undef HOW
#undef RUN
#define HOW const integer *type, const integer *operation, const integer *transpose
#define RUN(called, ...)                                                                                    \
  const struct run run = {.handle = *handle, .type = *type, .operation = *operation,                        \
                          .is_transposed = *transpose != 0, __VA_ARGS__};                                   \
  gridloom_gslib_run(CALL(called, 1), &run)
#define SIX void *u1, void *u2, void *u3, void *u4, void *u5, void *u6

void FORTRAN_NAME(gs_setup_pick, GS_SETUP_PICK)(integer *handle, const id *ids, const integer *count, const int *comm,
                                                const integer *size, const integer *method) {
  *handle = gridloom_gslib_setup(CALL("gs_setup_pick", 1), (struct ranks){comm, *size}, ids, *count, 0, *method, 1);
}

void FORTRAN_NAME(gs_setup, GS_SETUP)(integer *handle, const id *ids, const integer *count, const int *comm,
                                      const integer *size) {
  *handle = gridloom_gslib_setup(CALL("gs_setup", 1), (struct ranks){comm, *size}, ids, *count, 0, 0, 1);
}

void FORTRAN_NAME(gs_unique, GS_UNIQUE)(id *ids, const integer *count, const int *comm, const integer *size) {
  gridloom_gslib_unique(CALL("gs_unique", 1), (struct ranks){comm, *size}, ids, *count);
}

void FORTRAN_NAME(gs_op, GS_OP)(const integer *handle, void *u, HOW) { RUN("gs_op", ONE(u, 1)); }

void FORTRAN_NAME(gs_op_vec, GS_OP_VEC)(const integer *handle, void *u, const integer *n, HOW) {
  RUN("gs_op_vec", ONE(u, *n));
}

void FORTRAN_NAME(gs_op_many, GS_OP_MANY)(const integer *handle, SIX, const integer *n, HOW) {
  void *const arrays[] = {u1, u2, u3, u4, u5, u6};
  RUN("gs_op_many", MANY(arrays, *n));
}

/* In gslib, a negative number of fields is no error here. */
void FORTRAN_NAME(gs_op_fields, GS_OP_FIELDS)(const integer *handle, void *u, const integer *stride, const integer *n, HOW) {
  RUN("gs_op_fields", .first = u, .stride = *stride, .fields = *n < 0 ? 0 : *n, .components = 1);
}

void FORTRAN_NAME(igs_op, IGS_OP)(const integer *handle, void *u, HOW, int *ticket) { RUN("igs_op", ONE(u, 1), STARTED); }

void FORTRAN_NAME(igs_op_vec, IGS_OP_VEC)(const integer *handle, void *u, const integer *n, HOW, int *ticket) {
  RUN("igs_op_vec", ONE(u, *n), STARTED);
}

void FORTRAN_NAME(igs_op_many, IGS_OP_MANY)(const integer *handle, SIX, const integer *n, HOW, int *ticket) {
  void *const arrays[] = {u1, u2, u3, u4, u5, u6};
  RUN("igs_op_many", MANY(arrays, *n), STARTED);
}

void FORTRAN_NAME(gs_op_wait, GS_OP_WAIT)(const int *ticket) { gridloom_gslib_wait(CALL("gs_op_wait", 1), *ticket); }
void FORTRAN_NAME(gs_free, GS_FREE)(const integer *handle) { gridloom_gslib_free(CALL("gs_free", 1), *handle); }

/* The order of the link */

#define QUOTED_AS_GIVEN(name) #name
#define QUOTED(name) QUOTED_AS_GIVEN(name)

static void own_unique(id *, length, const struct comm *) __attribute__((alias(QUOTED(C_NAME(gs_unique)))));

/* Ends a program whose calls would go to gslib. Most linkers refuse that order for its duplicate symbols, but Nek5000 tells
   them to take the first definition. */
__attribute__((constructor)) void gridloom_gslib_check_order(void) {
  void (*volatile linked)(id *, length, const struct comm *) = C_NAME(gs_unique);
  if (linked != own_unique) gridloom_gslib_wrong_order();
}
