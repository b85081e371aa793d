/* The guard that runs a hook in a child; hookguard.go says why.
 *
 * It makes system calls itself and uses no C library, whose start-up code would read the
 * submitter's environment and need room of its own. The headers give only constants. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_IN_A_JOB = 1, REQUEUE = 99, JOB_ERROR = 100, CANNOT_EXECUTE = 127 };
enum { TIMEOUT_SECONDS = 110 }; /* Grid Engine allows 120, unless the site has set another SCRIPT_TIMEOUT */

/* The child is marked by its name, since any variable could be the submitter's. */
static char guarded_name[] = "gpusensor-hook";

/* Returns the call's result, or its errno negated. */
static long system_call(long number, long a, long b, long c, long d, long e) {
#if defined __x86_64__
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8) : "rcx", "r11", "memory");
  return number;
#elif defined __aarch64__
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
  return x0;
#else
#define NEEDS_C_LIBRARY
  long result = syscall(number, a, b, c, d, e);
  return result < 0 ? -errno : result;
#endif
}
#define PADDED_CALL(number, a, b, c, d, e, ...) system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))
#define CALL(name, ...) PADDED_CALL(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static long length(const char *text) {
  long n = 0;
  while (text[n]) n++;
  return n;
}

static int starts_with(const char *text, const char *prefix) {
  while (*prefix && *text == *prefix) text++, prefix++;
  return !*prefix;
}

static int equal(const char *a, const char *b) { return starts_with(a, b) && !a[length(b)]; }

static void print_error(const char *text) { CALL(write, STDERR_FILENO, text, length(text)); }

__attribute__((noreturn)) static void exit_with(int status) {
  for (;;) CALL(exit_group, status);
}

/* Returns the first argument that is not a flag or a flag's value. */
static const char *command_of(char **argv) {
  for (argv += *argv != 0; *argv && **argv == '-'; argv++) {
    const char *c = *argv;
    while (*c && *c != '=') c++;
    if (!*c && argv[1]) argv++;
  }
  return *argv ? *argv : "";
}

static int has_argument(char **argv, const char *argument) {
  while (*argv && !equal(*argv, argument)) argv++;
  return *argv != 0;
}

static int is_hook(char **argv) { return equal(command_of(argv), "prolog") || equal(command_of(argv), "epilog"); }

/* Only root may raise a hard limit; anyone else gets as near as is allowed. Returns whether
 * the limit is now the value. */
static int set_limit(int resource, unsigned long long value) {
  unsigned long long soft_and_hard[2] = {value, value};
  if (CALL(prlimit64, 0, resource, soft_and_hard, 0) == 0) return 1;
  CALL(prlimit64, 0, resource, 0, soft_and_hard);
  soft_and_hard[0] = soft_and_hard[1];
  CALL(prlimit64, 0, resource, soft_and_hard, 0);
  return 0;
}

/* Returns the request that sets the first limit which stays too low for a hook, or 0. */
static const char *lift_limits(void) {
  enum { unlimited = -1, mebibyte = 1 << 20 };
  /* Without static, arm64 copies this with memcpy. */
  static const struct { int resource; unsigned long long wanted, enough; const char *request; } limits[] = {
      {RLIMIT_AS, unlimited, 1024 * mebibyte, "h_vmem=1G"},
      {RLIMIT_DATA, unlimited, 1024 * mebibyte, "h_data=1G"},
      {RLIMIT_STACK, 8 * mebibyte, 2 * mebibyte, "h_stack=8M"},
      {RLIMIT_CPU, unlimited, 10, "h_cpu=10"},
      {RLIMIT_FSIZE, unlimited, 16 * mebibyte, "h_fsize=16M"},
      {RLIMIT_NPROC, unlimited, 0, 0},
      {RLIMIT_MEMLOCK, unlimited, 0, 0},
      {RLIMIT_NOFILE, 1024, 0, 0},
      {RLIMIT_CORE, 0, 0, 0},
  };
  const char *too_low = 0;
  for (unsigned i = 0; i < COUNT(limits); i++) {
    unsigned long long now[2] = {0, 0};
    if (set_limit(limits[i].resource, limits[i].wanted)) continue;
    CALL(prlimit64, 0, limits[i].resource, 0, now);
    if (!too_low && now[0] < limits[i].enough) too_low = limits[i].request;
  }
  return too_low;
}

/* The kernel's struct sigaction starts with the handler; the rest stays zero. */
static void set_handler(int signal, void (*handler)(int)) {
  unsigned long action[4] = {(unsigned long)handler, 0, 0, 0};
  CALL(rt_sigaction, signal, action, 0, 8);
}

/* Grid Engine sends these to warn a job of its limits; they must not end its hook. */
static void handle_job_signals(void (*handler)(int)) {
  const int warnings[] = {SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGPIPE};
  for (unsigned i = 0; i < COUNT(warnings); i++) set_handler(warnings[i], handler);
  set_handler(SIGCHLD, SIG_DFL);
}

__attribute__((noreturn)) static void exec_hook(const char *program, char **argv, char *variable, long parent, int error_pipe) {
  /* Where the address space stays limited, an arena for each thread would use it up. */
  static char one_arena[] = "MALLOC_ARENA_MAX=1";
  char *environment[] = {one_arena, variable, 0};
  argv[0] = guarded_name;
  CALL(dup3, error_pipe, STDERR_FILENO, 0);
  if (CALL(prctl, PR_SET_PDEATHSIG, SIGKILL) == 0 && CALL(getppid, 0) == parent && CALL(chdir, "/") == 0)
    CALL(execve, program, argv, environment);
  exit_with(CANNOT_EXECUTE);
}

/* The start of what the child wrote to its standard error. It is held back until the child
 * has exited normally, so that a job never gets a trace of the Go runtime. */
static struct { char text[8192]; long start, length; } child_stderr;

/* Reads the pipe until the child closes it by ending. Returns 0 if time runs out first. The child
 * can shorten that time by beginning with a NUL and a byte for the seconds: see limitGuard in package hooks. */
static int buffer_stderr(int error_pipe, long seconds) {
  struct { long seconds, nanoseconds; } left = {seconds, 0}; /* ppoll counts it down */
  for (;;) {
    static char overflow[4096];
    struct pollfd readable = {error_pipe, POLLIN, 0};
    long ready = CALL(ppoll, &readable, 1, &left), room = sizeof child_stderr.text - child_stderr.length;
    if (ready == -EINTR) continue;
    if (ready <= 0) return 0;
    long got = room ? CALL(read, error_pipe, child_stderr.text + child_stderr.length, room)
                    : CALL(read, error_pipe, overflow, sizeof overflow);
    if (got <= 0) return 1;
    if (room) child_stderr.length += got;
    if (child_stderr.length >= 2 && !child_stderr.text[0] && !child_stderr.start) {
      unsigned char seconds = child_stderr.text[1];
      if (seconds <= left.seconds) left.seconds = seconds, left.nanoseconds = 0;
      child_stderr.start = 2;
    }
  }
}

static int in_a_job(char **environment) {
  while (*environment && !starts_with(*environment, "SGE_JOB_SPOOL_DIR=")) environment++;
  return *environment != 0;
}

static void explain_crash(const char *program, int exit_code, const char *too_low) {
  if (too_low) {
    print_error("gpusensor: this job's limits are too low for its prolog, and cannot be lifted on this host; submit it again with -l ");
    print_error(too_low);
    print_error(" or more\n");
  } else if (exit_code == CANNOT_EXECUTE) {
    print_error("gpusensor: the prolog cannot start ");
    print_error(program);
    print_error("; ask the administrators to run gpusensor doctor on this host\n");
  } else {
    print_error("gpusensor: the prolog ended abnormally; ask the administrators to run gpusensor doctor on this host\n");
  }
}

/* Runs the program as the hook that argv names, and exits with a status that affects only
 * the job. What a failed epilog leaves is cleaned up later, so an epilog at most requeues the job. */
__attribute__((noreturn)) static void guard(const char *program, char **argv, char **environment) {
  int is_prolog = equal(command_of(argv), "prolog"), ends[2] = {-1, -1}, status = 0;
  if (has_argument(argv, "--observe") && in_a_job(environment)) {
    is_prolog = 0; /* so that it never fails the job */
    CALL(dup3, CALL(openat, AT_FDCWD, "/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO, 0);
  }
  handle_job_signals(SIG_IGN);
  const char *too_low = lift_limits();
  CALL(umask, 022);

  long parent = CALL(getpid, 0), child = CALL(pipe2, ends, O_CLOEXEC);
  if (child == 0) child = CALL(clone, SIGCHLD);
  if (child == 0) exec_hook(program, argv, 0, parent, ends[1]);
  CALL(close, ends[1]);
  if (child < 0 || !buffer_stderr(ends[0], TIMEOUT_SECONDS)) {
    if (child > 0) CALL(kill, child, SIGKILL);
    if (is_prolog) print_error("gpusensor: the prolog could not run to its end in time, so the job is requeued\n");
    exit_with(is_prolog ? REQUEUE : 0);
  }
  while (CALL(wait4, child, &status) == -EINTR) continue;

  int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  /* The Go runtime exits with 2 as well. */
  int is_usage_error = code == 2 && starts_with(child_stderr.text + child_stderr.start, "gpusensor: ");
  if (code == 0 || code == REQUEUE || code == JOB_ERROR || code == NOT_IN_A_JOB || is_usage_error) {
    CALL(write, STDERR_FILENO, child_stderr.text + child_stderr.start, child_stderr.length - child_stderr.start);
    if (code == REQUEUE || !in_a_job(environment) || (is_prolog && code != NOT_IN_A_JOB && !is_usage_error)) exit_with(code);
  } else if (is_prolog) {
    explain_crash(program, code, too_low);
  }
  exit_with(is_prolog ? JOB_ERROR : 0);
}
