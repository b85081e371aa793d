// Package stamp tells cheaply whether a file has changed.
package stamp

import "syscall"

// Stamp differs whenever a file has been written, replaced, made or removed.
type Stamp struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

// Of returns the stamp of the file at path; the zero Stamp when there is none.
func Of(path string) Stamp {
	var info syscall.Stat_t
	if syscall.Stat(path, &info) != nil {
		return Stamp{}
	}
	return Stamp{info.Ino, info.Size, info.Ctim}
}
