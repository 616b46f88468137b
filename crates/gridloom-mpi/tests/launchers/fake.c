/* An MPI of one rank that only starts. Macros choose which kind it imitates. The test adds every
   other function that gridloom looks up, as one that does nothing. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#ifdef OPEN_MPI
char ompi_mpi_comm_world, ompi_mpi_comm_self, ompi_mpi_comm_null, ompi_mpi_byte, ompi_mpi_info_null,
    ompi_mpi_errors_return, OMPI_C_MPI_COMM_NULL_COPY_FN;
#endif
#ifdef ACCELERATORS
char opal_accelerator;
#endif
#ifdef MPICH
void MPIR_Dup_fn(void) {}
#endif
#ifdef STANDARD
int MPI_Abi_get_version(int *major, int *minor) { return *major = 1, *minor = 0; }
#endif
#ifdef TRANSPORT
char gpu_transport;
#endif

#ifdef NAME
static int is_initialized;

int MPI_Get_library_version(char *text, int *length) {
    *length = strlen(strcpy(text, NAME));
    return 0;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    const char *wants_gpus = getenv("MPICH_GPU_SUPPORT_ENABLED");
    if (strstr(NAME, "CRAY") && wants_gpus && atoi(wants_gpus) && !dlsym(RTLD_DEFAULT, "gpu_transport"))
        abort();
    is_initialized = 1;
    *provided = required;
    return 0;
}

int MPI_Initialized(int *flag) { return *flag = is_initialized, 0; }
int MPI_Query_thread(int *provided) { return *provided = 4096, 0; }
int MPI_Comm_size(void *comm, int *size) { return *size = 1, 0; }
int MPIX_Query_cuda_support(void) { return 1; }
#endif
