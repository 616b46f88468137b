#include "dtfft.f03"
#define EXPECT(condition) call expect_at(condition, __LINE__)
#define GOT(expected) call expect_code_at(code, expected, __LINE__)
#ifdef WITH_MPI_F08
#define MPI_MODULE mpi_f08
#define COMMUNICATOR type(MPI_Comm)
#else
#define MPI_MODULE mpi
#define COMMUNICATOR integer
#endif
