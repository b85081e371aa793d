/* Runs a site's own prolog or epilog beside the hook: "prolog --with [USER@]PROGRAM ARGUMENT...".
 *
 * The site's script must find what it found when Grid Engine ran it directly: its user, and the
 * job's directory, environment and limits. So it is started here, by a process that has kept
 * those, and gpusensor is only asked for the user's ids and a few variables. */
#include "early.h"

/* What gpusensor answers: see SiteScript in package hooks. */
static char answer[256 * 1024];

/* Returns a child's exit status as a shell would. */
static int wait_for(long child) {
  int status = 0;
  if (child < 0) return REQUEUE;
  while (CALL(wait4, child, &status) == -EINTR) continue;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Fills answer, and returns whether it is whole. */
static int ask_about_user(const char *program, char *hook, char *user, char **environment) {
  static char flag[] = "--site-user";
  char *argv[] = {guarded_name, hook, flag, user, 0};
  int ends[2] = {-1, -1};
  long size = 0, got = 1, child = CALL(pipe2, ends, O_CLOEXEC);
  if (child == 0) child = CALL(clone, SIGCHLD);
  if (child == 0) {
    CALL(dup3, ends[1], STDOUT_FILENO, 0);
    CALL(close, ends[0]);
    guard(program, argv, environment);
  }
  CALL(close, ends[1]);
  while (child > 0 && (got > 0 || got == -EINTR)) {
    got = CALL(read, ends[0], answer + size, sizeof answer - size);
    if (got > 0) size += got;
  }
  CALL(close, ends[0]);
  return wait_for(child) == 0 && size > 2 && !answer[size - 1] && !answer[size - 2];
}

/* Takes on the ids at the start of answer, and returns whether that worked. */
static int become_user(void) {
  static unsigned ids[2 + 65536]; /* the user, the group, and as many further groups as Linux allows */
  unsigned count = 0;
  for (const char *c = answer; *c && count < COUNT(ids); c++) {
    if (*c == ' ') count++;
    else ids[count] = 10 * ids[count] + (*c - '0');
  }
  return count >= 1 && count < COUNT(ids) && CALL(setgroups, count - 1, ids + 2) == 0 &&
         CALL(setresgid, ids[1], ids[1], ids[1]) == 0 && CALL(setresuid, ids[0], ids[0], ids[0]) == 0;
}

static int same_name(const char *a, const char *b) {
  while (*a && *a != '=' && *a == *b) a++, b++;
  return *a == '=' && *b == '=';
}

/* Returns the environment with the variables of answer, or 0. */
static char **with_answered_variables(char **environment) {
  long count = 0, most;
  while (environment[count]) count++;
  most = count + 1;
  for (char *variable = answer; *variable; variable += length(variable) + 1) most++;
  long start = (CALL(brk, 0) + 15) & ~15L, end = start + most * sizeof *environment;
  if (CALL(brk, end) < end) return 0;
  char **all = (char **)start;
  /* Without volatile this becomes a call of memcpy. */
  for (long i = 0; i < count; i++) ((char *volatile *)all)[i] = environment[i];
  for (char *variable = answer + length(answer) + 1; *variable; variable += length(variable) + 1) {
    long i = 0;
    while (i < count && !same_name(all[i], variable)) i++;
    all[i] = variable;
    if (i == count) count++;
  }
  all[count] = 0;
  return all;
}

/* Runs the site's command, and returns its exit status. There is room for one more argument before it. */
static int run_sites_own(const char *program, char *hook, char **command, char **environment) {
  static char owner[] = "", shell[] = "/bin/sh";
  char *user = owner, *at = *command;
  while (*at && *at != '@' && *at != '/') at++;
  if (*at == '@') {
    *at = 0;
    user = *command;
    *command = at + 1;
  }
  if (!ask_about_user(program, hook, user, environment)) {
    print_error("gpusensor: the site's own script was not run; ask the administrators to run gpusensor doctor on this host\n");
    return equal(hook, "prolog") ? JOB_ERROR : 0;
  }
  long child = CALL(clone, SIGCHLD);
  if (child != 0) return wait_for(child);
  handle_job_signals(SIG_DFL);
  environment = with_answered_variables(environment);
  if (environment && become_user() && CALL(execve, *command, command, environment) == -ENOEXEC) {
    command[-1] = shell; /* for a script without #!, as execvp does */
    CALL(execve, shell, command - 1, environment);
  }
  print_error("gpusensor: cannot run the site's own script ");
  print_error(*command);
  print_error("\n");
  exit_with(CANNOT_EXECUTE);
}

/* Runs the hook that argv names. The site's prolog goes first, so that gpusensor has the last
 * word on the job's variables and cgroup, and the site's epilog goes last. */
__attribute__((noreturn)) static void run_hook(const char *program, char **argv, char **environment) {
  char **with = argv, *hook = (char *)command_of(argv);
  while (*with && !equal(*with, "--with") && !equal(*with, "--with-global")) with++;
  int has_script = *with && with[1];
  if (has_script) *with = 0;
  handle_job_signals(SIG_IGN);
  if (equal(hook, "prolog")) {
    int status = has_script ? run_sites_own(program, hook, with + 1, environment) : 0;
    if (status != 0 || admitted_early(argv)) exit_with(status);
    guard(program, argv, environment);
  }
  if (!has_script) guard(program, argv, environment);
  long child = CALL(clone, SIGCHLD);
  if (child == 0) guard(program, argv, environment);
  int requeue = child > 0 && wait_for(child) == REQUEUE, status = run_sites_own(program, hook, with + 1, environment);
  exit_with(status == 0 && requeue ? REQUEUE : status);
}
