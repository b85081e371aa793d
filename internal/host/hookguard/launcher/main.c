/* gpusensor-hook, the prolog, the epilog and the line in sshd's PAM: it runs the gpusensor beside it under the guard. */
#include "../chain.h"
#include "login.h"

__attribute__((noreturn)) static void launch(char **argv, char **environment) {
  static const char name[] = "gpusensor";
  static char program[4096];
  int is_login = equal(command_of(argv), "login");
  if (!is_hook(argv) && !is_login) {
    print_error("gpusensor-hook: this is a hook for Grid Engine to run, as gpusensor-hook prolog or gpusensor-hook epilog\n"
                "hint: install it with gpusensor setup\n");
    exit_with(2);
  }
  long end = CALL(readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - sizeof name);
  if (end < 0) end = 0; /* the child then looks in /, and fails */
  while (end > 0 && program[end - 1] != '/') end--;
  for (unsigned i = 0; i < sizeof name; i++) program[end + i] = name[i];
  if (is_login) guard_login(program, argv, environment);
  run_hook(program, argv, environment);
}

#ifdef NEEDS_C_LIBRARY
int main(int argc, char **argv, char **environment) { launch(argv, environment); }
#else
/* The kernel leaves argc on the stack, then argv and the environment, each ending in 0. */
__attribute__((used)) void start(long *stack) { launch((char **)(stack + 1), (char **)(stack + 2 + stack[0])); }
#ifdef __x86_64__
__asm__(".text\n.globl _start\n_start: mov %rsp, %rdi\ncall start");
#else
__asm__(".text\n.globl _start\n_start: mov x0, sp\nbl start");
#endif
#endif
