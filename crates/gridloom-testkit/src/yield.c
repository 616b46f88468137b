/* Preloaded into MPICH's ranks. Its blocking calls spin on this function, so with more ranks than
 * cores each step of a collective would wait for a time slice to end. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
  static unsigned (*progress)(void *);
  static _Thread_local unsigned idle;
  if (!progress) {
    void *ucx = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
    progress = (unsigned (*)(void *))dlsym(ucx, "ucp_worker_progress");
  }
  unsigned events = progress(worker);
  if (!events && ++idle % 64 == 0) sched_yield();
  return events;
}
