/* The parts of the C test. */
#include "../check.h"

#define SIZES(...) ((const size_t[]){__VA_ARGS__})
#define COUNT(array) (sizeof(array) / sizeof *(array))
/* Makes options from names and values in turn. */
#define OPTIONS(...) options_of((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
  gridloom_comm comm;
  size_t rank, size;
} group;

gridloom_options options_of(const char *const *words);
group group_of(gridloom_comm comm);

/* These tests run on any number of ranks. */
void ffts(group all);
void solvers(group all);
void moves(group all);
void pencils(group all);
void collectives(group all);
void halos(group all);
void groups(group all);
void files(group all);
void one_rank_is_wrong(group all);

void refusals(void);
/* Leaves the communicator poisoned. */
void wrong_run(group all, int fault, void (*barrier)(void));
enum { RUN_FAULTS = 3 };
