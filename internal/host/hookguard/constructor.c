/* Guards the hooks of a cluster that runs "gpusensor prolog" and not the launcher. */
#include "chain.h"

__attribute__((constructor)) static void before_main(int argc, char **argv, char **environment) {
  if (argc > 1 && is_hook(argv) && !equal(argv[0], guarded_name)) run_hook("/proc/self/exe", argv, environment);
}
