/* What the program must do before Go's runtime starts. */
#include "chain.h"

/* Open Cluster Scheduler's execd lists the processes of this name each minute. It takes a job for dead, and may put
 * all of the host's queues in error, if the job's shepherd has a pid file by then and was not in that list. */
static const char shepherd_name[] = "sge_shepherd";

/* execd starts it under a shepherd's name, and a site's script by its link. */
static int is_task_wrapper(const char *path) {
  const char *name = path;
  for (; *path; path++)
    if (*path == '/') name = path + 1;
  return starts_with(name, shepherd_name) || equal(name, "gpusensor-shepherd");
}

__attribute__((constructor)) static void before_main(int argc, char **argv, char **environment) {
  if (argc > 0 && is_task_wrapper(argv[0])) CALL(prctl, PR_SET_NAME, shepherd_name);
  /* This guards the hooks of a cluster that runs "gpusensor prolog" and not the launcher. */
  if (argc > 1 && is_hook(argv) && !equal(argv[0], guarded_name)) run_hook("/proc/self/exe", argv, environment);
}
