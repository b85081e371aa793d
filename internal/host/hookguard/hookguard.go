// Package hookguard shields the prolog and the epilog from what the submitter chose.
//
// Grid Engine starts them with the job's environment and resource limits. GOMEMLIMIT=4GB or
// h_vmem=100M ends a Go program before main, and any unexpected exit status puts the whole
// queue instance in error. So the guard in guard.h runs the hook in a child, with a fixed
// environment and with the limits lifted, and turns a crash or an overrun into one line and
// a status that affects only that job.
//
// The launcher, gpusensor-hook, is the guard as a static program of a few pages, which loads
// under any limit. Importing this package also links the guard into gpusensor itself, for
// clusters whose hooks name that; there it acts only if the whole program fits the limit.
package hookguard

import "C"
