/* Prints what the real mpi.h says, for headers.rs to compare with gridloom's table.
   A value that is the address of an exported object is printed as that object's name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

static void show(const char *name, intptr_t value) {
    Dl_info found;
    if (dladdr((void *)value, &found) && found.dli_sname)
        printf("%s %s\n", name, found.dli_sname);
    else
        printf("%s %ld\n", name, (long)value);
}

#define SHOW(name) show(#name, (intptr_t)name)

_Static_assert(MPI_SUCCESS == 0, "success is zero");
_Static_assert(MPI_UNDEFINED < 0, "no rank is negative");
_Static_assert(sizeof(MPI_Group) == sizeof(MPI_Comm), "one width");
_Static_assert(MPI_MAX_ERROR_STRING <= 8192, "strings fit");
_Static_assert(MPI_MAX_LIBRARY_VERSION_STRING <= 8192, "strings fit");
_Static_assert(sizeof(MPI_Request) == sizeof(MPI_Comm), "one width");
_Static_assert(sizeof(MPI_Datatype) == sizeof(MPI_Comm), "one width");
_Static_assert(sizeof(MPI_Win) == sizeof(MPI_Comm), "one width");
_Static_assert(sizeof(MPI_Aint) == sizeof(size_t), "addresses are usize");
_Static_assert(sizeof(MPI_Info) == sizeof(MPI_Comm), "one width");
_Static_assert(sizeof(MPI_Errhandler) == sizeof(MPI_Comm), "one width");

int main(void) {
    SHOW(sizeof(MPI_Comm));
    SHOW(MPI_COMM_WORLD);
    SHOW(MPI_COMM_SELF);
    SHOW(MPI_COMM_NULL);
    SHOW(MPI_BYTE);
    SHOW(MPI_INFO_NULL);
    SHOW(MPI_ERRORS_RETURN);
    SHOW(MPI_COMM_NULL_COPY_FN);
    SHOW(MPI_STATUS_IGNORE);
    SHOW(MPI_ANY_SOURCE);
    SHOW(MPI_COMM_TYPE_SHARED);
    SHOW(MPI_MODE_NOCHECK);
    SHOW(MPI_THREAD_SERIALIZED);
    SHOW(MPI_THREAD_MULTIPLE);
    return 0;
}
