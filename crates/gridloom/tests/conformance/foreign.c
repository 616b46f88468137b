/* The MPI calls of a program that uses gridloom beside its own MPI code. See foreign.rs. */
#include <mpi.h>
#include <stdint.h>

static int rank;

int start(void) {
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

/* The world in `groups` interleaved groups, each numbered backwards; this rank alone for -1. */
uintptr_t reversed(int groups) {
    MPI_Comm comm;
    if (groups < 0)
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
    else
        MPI_Comm_split(MPI_COMM_WORLD, rank % groups, -rank, &comm);
    return (uintptr_t)comm;
}

int start_with_threads(int are_concurrent) {
    int provided;
    MPI_Init_thread(0, 0, are_concurrent ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

/* The ranks that give the same color. */
uintptr_t part(int color) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, color, rank, &comm);
    return (uintptr_t)comm;
}

void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

int to_fortran(uintptr_t handle) {
#if MPI_VERSION >= 5
    return MPI_Comm_toint((MPI_Comm)handle);
#else
    return MPI_Comm_c2f((MPI_Comm)handle);
#endif
}

uintptr_t null(void) { return (uintptr_t)MPI_COMM_NULL; }

void release(uintptr_t handle) {
    MPI_Comm comm = (MPI_Comm)handle;
    MPI_Comm_free(&comm);
}

void finish(void) { MPI_Finalize(); }
