/* "gpusensor-hook login", which pam_exec runs as root with the session's environment and limits.
 * A user can set that environment, as in ~/.pam_environment, so only the user's name is passed on. */

enum { LOGIN_TIMEOUT_SECONDS = 5 };

/* pam_exec adds its own variables after the session's. */
static char *last_variable(char **environment, const char *prefix) {
  char *found = 0;
  for (; *environment; environment++)
    if (starts_with(*environment, prefix)) found = *environment;
  return found;
}

/* It never waits for a child that hangs. A status other than 0 only makes pam_exec log it. */
__attribute__((noreturn)) static void guard_login(const char *program, char **argv, char **environment) {
  char *type = last_variable(environment, "PAM_TYPE="), *user = last_variable(environment, "PAM_USER=");
  if (!type || !user) {
    print_error("gpusensor-hook: login is for sshd to run through pam_exec\nhint: see gpusensor login --help\n");
    exit_with(2);
  }
  if (!equal(type, "PAM_TYPE=open_session") || equal(user, "PAM_USER=root")) exit_with(0);
  handle_job_signals(SIG_IGN);
  lift_limits();
  CALL(umask, 022);
  int ends[2] = {-1, -1};
  long parent = CALL(getpid, 0), child = CALL(pipe2, ends, O_CLOEXEC);
  if (child == 0) child = CALL(clone, SIGCHLD);
  if (child == 0) exec_hook(program, argv, user, parent, ends[1]);
  CALL(close, ends[1]);
  if (child < 0 || !buffer_stderr(ends[0], LOGIN_TIMEOUT_SECONDS)) exit_with(1); /* which kills the child */
  exit_with(wait_for(child));
}
