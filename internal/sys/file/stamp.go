package file

import "syscall"

// Stamp differs whenever a file has been written, replaced, made or removed.
type Stamp struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

// StampOf returns the stamp of the file at path; the zero Stamp when there is none.
func StampOf(path string) Stamp {
	var info syscall.Stat_t
	if syscall.Stat(path, &info) != nil {
		return Stamp{}
	}
	return Stamp{info.Ino, info.Size, info.Ctim}
}
