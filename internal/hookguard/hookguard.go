// Package hookguard shields the prolog and the epilog from what the submitter chose.
//
// Grid Engine starts them with the job's environment and resource limits. GOMEMLIMIT=4GB or
// h_vmem=100M ends a Go program before main, and any unexpected exit status puts the whole
// queue instance in error. So guard.c, which importing this package links in, acts before
// the Go runtime does: it runs the hook again in a child, with a fixed environment and with the
// limits lifted, and turns a crash or an overrun into a status that affects only that job.
//
// The guard can act only if the program loads at all. Grid Engine raises a memory limit to
// at least 10 MiB, so the program and libc have to fit in that, and a test checks that they do.
package hookguard

import "C"
