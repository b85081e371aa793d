package qconf

import "gpusensor/internal/gridengine/cell"

// The failures of a [Client] that a caller can tell apart, with [errors.Is]. Any other
// failure of qconf matches none of them. The text of an error may change between releases.
var (
	// ErrProgramNotFound says that qconf is neither in PATH nor under SGE_ROOT.
	ErrProgramNotFound = cell.ErrNotFound
	// ErrTimeout says that qconf did not end in time. A change may still have been made.
	ErrTimeout = cell.ErrTimeout
	// ErrUnreachable says that qconf could not find or reach qmaster.
	ErrUnreachable = cell.ErrUnreachable
	// ErrHostDenied says that the call needs an admin host or a submit host, and this is not one.
	ErrHostDenied = cell.ErrDenied
	// ErrNotManager says that the call needs a Grid Engine manager, and this user is not one.
	ErrNotManager = cell.ErrNotManager
)
