// Package hookguard shields the prolog and the epilog from what the submitter chose.
//
// Grid Engine starts them with the job's environment and resource limits. GOMEMLIMIT=4GB or
// h_vmem=100M ends a Go program before main, and any unexpected exit status puts the whole
// queue instance in error. So guard.c, which importing this package links in, acts before
// the Go runtime does: it runs the hook again in a child, with a fixed environment and with the
// limits lifted, and turns a crash or an overrun into a status that affects only that job.
package hookguard

import "C"
