/* What the program must do before Go's runtime starts. */
#include "chain.h"

/* Open Cluster Scheduler's execd lists the processes of this name each minute. It takes a job for dead, and may put
 * all of the host's queues in error, if the job's shepherd has a pid file by then and was not in that list. */
static const char shepherd_name[] = "sge_shepherd";

__attribute__((constructor)) static void before_main(int argc, char **argv, char **environment) {
  if (argc > 0 && starts_with(argv[0], shepherd_name)) CALL(prctl, PR_SET_NAME, shepherd_name); /* the task wrapper */
  /* This guards the hooks of a cluster that runs "gpusensor prolog" and not the launcher. */
  if (argc > 1 && is_hook(argv) && !equal(argv[0], guarded_name)) run_hook("/proc/self/exe", argv, environment);
}
