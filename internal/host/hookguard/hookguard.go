// Package hookguard protects the prolog and the epilog from the job's environment and limits.
//
// Grid Engine starts them with the job's environment and resource limits. GOMEMLIMIT=4GB or
// h_vmem=100M ends a Go program before main, and any unexpected exit status puts the whole
// queue instance in error. So the guard in guard.h runs the hook in a child, with a fixed
// environment and with the limits lifted, and turns a crash or a timeout into one line and
// a status that affects only that job.
//
// The launcher, gpusensor-hook, is the guard as a static program of a few pages, which loads
// under any limit. Importing this package also links the guard into gpusensor itself, for
// clusters whose prolog is "gpusensor prolog". That works only if the job's limits let the
// whole program load.
//
// It also gives the task wrapper a shepherd's name as soon as the program is loaded.
package hookguard

// #include <sys/auxv.h>
// static const char *started_as(void) { return (const char *)getauxval(AT_EXECFN); }
import "C"

// StartedAs returns the path by which the program was started. execd gives a shepherd_cmd another
// name in its arguments, and /proc has the path with its links followed.
func StartedAs() string { return C.GoString(C.started_as()) }
