/* Lets the early prolog do the prolog's work: "prolog --early NAME". early.go in package hooks says why. */
#include "guard.h"
#include <sys/socket.h>
#include <sys/un.h>

enum { EARLY_TIMEOUT_SECONDS = 4 }; /* its own waits add up to 3 */

/* Anybody can take the name of an abstract socket, so this checks whose it is. */
static int connect_to_root(long socket, const char *name) {
  static struct sockaddr_un address = {.sun_family = AF_UNIX};
  struct ucred peer = {0, -1, -1};
  socklen_t peer_size = sizeof peer;
  unsigned long size = 0;
  for (; name[size] && size + 1 < sizeof address.sun_path; size++) address.sun_path[1 + size] = name[size];
  return CALL(connect, socket, &address, sizeof address.sun_family + 1 + size) == 0 &&
         CALL(getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0 && peer.uid == 0;
}

/* Returns whether argv names an early prolog, and that has admitted the job. */
static int admitted_early(char **argv) {
  while (*argv && !equal(*argv, "--early")) argv++;
  if (!*argv || !argv[1]) return 0;
  long socket = CALL(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK);
  struct pollfd readable = {socket, POLLIN, 0};
  struct { long seconds, nanoseconds; } left = {EARLY_TIMEOUT_SECONDS, 0};
  char answer;
  int admitted = connect_to_root(socket, argv[1]) && CALL(ppoll, &readable, 1, &left) > 0 &&
                 CALL(read, socket, &answer, 1) == 1;
  CALL(close, socket);
  return admitted;
}
