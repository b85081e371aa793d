#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_IN_A_JOB = 1, REQUEUE = 99, JOB_ERROR = 100 };
enum { SECONDS = 110 }; /* Grid Engine allows 120 */

/* The child is marked by its name, since any variable could be the submitter's. */
static char guarded_name[] = "gpusensor-hook";

static const char *command_of(int argc, char **argv) {
  int i = 1;
  while (i < argc && argv[i][0] == '-') i += strchr(argv[i], '=') ? 1 : 2;
  return i < argc ? argv[i] : "";
}

/* Only root may raise a hard limit; anyone else gets as near as is allowed. */
static void set_limit(int resource, rlim_t value) {
  struct rlimit limit = {value, value};
  if (setrlimit(resource, &limit) == 0 || getrlimit(resource, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(resource, &limit);
}

static void lift_limits(void) {
  const int lifted[] = {RLIMIT_AS, RLIMIT_DATA, RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_NPROC, RLIMIT_MEMLOCK};
  for (unsigned i = 0; i < sizeof lifted / sizeof *lifted; i++) set_limit(lifted[i], RLIM_INFINITY);
  set_limit(RLIMIT_STACK, 8 << 20);
  set_limit(RLIMIT_NOFILE, 1024);
  set_limit(RLIMIT_CORE, 0);
}

static void leave(int status, const char *message) {
  ssize_t ignored = write(STDERR_FILENO, message, strlen(message));
  (void)ignored;
  _exit(status);
}

static void interrupt(int signal) { (void)signal; }

__attribute__((constructor)) static void guard(int argc, char **argv) {
  int is_prolog = strcmp(command_of(argc, argv), "prolog") == 0;
  if ((!is_prolog && strcmp(command_of(argc, argv), "epilog") != 0) || strcmp(argv[0], guarded_name) == 0) return;

  const int jobs_warnings[] = {SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGPIPE};
  for (unsigned i = 0; i < sizeof jobs_warnings / sizeof *jobs_warnings; i++) signal(jobs_warnings[i], SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
  lift_limits();
  umask(022);

  pid_t parent = getpid(), child = fork();
  if (child == 0) {
    /* Where the address space stays limited, an arena for each thread would use it up. */
    char *environment[] = {"MALLOC_ARENA_MAX=1", NULL};
    argv[0] = guarded_name;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && chdir("/") == 0) execve("/proc/self/exe", argv, environment);
    _exit(127);
  }

  /* What a failed epilog leaves is swept later, so it never fails the job. */
  int status;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
  alarm(SECONDS);
  if (child < 0 || waitpid(child, &status, 0) < 0) {
    if (child > 0) kill(child, SIGKILL);
    leave(is_prolog ? REQUEUE : 0, "gpusensor: the hook could not run to its end in time\n");
  }
  int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  if (code == NOT_IN_A_JOB && getenv("SGE_JOB_SPOOL_DIR")) code = is_prolog ? JOB_ERROR : 0; /* /proc hides the shepherd */
  if (code == 0 || code == NOT_IN_A_JOB || code == REQUEUE || code == JOB_ERROR) _exit(code);
  leave(is_prolog ? JOB_ERROR : 0, "gpusensor: the hook ended abnormally\n"
        "hint: if it cannot lift the job's limits, as when it does not run as root, h_vmem must be 1G or more\n");
}
