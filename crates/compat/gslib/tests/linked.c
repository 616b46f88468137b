/* Three parts of a link without MPI, each chosen by a macro: a program, and two objects of a stand-in for gslib. */
#define WITHOUT_MPI
#include "interface.h"

#if defined GATHER_SCATTER_PART
struct gs_data *gs_setup(const id *ids, count_t count, const struct comm *comm, int unique, int method, int verbose) {
  (void)ids, (void)count, (void)comm, (void)unique, (void)method, (void)verbose;
  exit(3);
}

void gs_unique(id *ids, count_t count, const struct comm *comm) { gs_setup(ids, count, comm, 1, AUTO, 0); }

#elif defined OTHER_PARTS
void gslib_die(int status) { exit(40 + status); }

/* Like a partitioner's library, this calls the gather-scatter for a program that does not itself. */
double sum_of_three(int op) {
  const id ids[] = {5, 5, 5};
  double values[] = {1, 2, 4};
  gs(values, DOUBLE, op, 0, gs_setup(ids, 3, &(struct comm){0, 1, -1}, 0, AUTO, 0), NULL);
  return values[0];
}

#else
double sum_of_three(int op);

int main(int count, char **words) {
  CHECK(sum_of_three(count > 1 ? atoi(words[1]) : ADD) == 7);
  puts("checked");
  return 0;
}
#endif
