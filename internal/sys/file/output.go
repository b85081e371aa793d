package file

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Output names a plain file that a process writes to, so that a line can be added after that has ended.
type Output struct {
	Path  string `json:"path"`
	Inode uint64 `json:"inode"`
	UID   int    `json:"uid"`
	GID   int    `json:"gid"`
}

// StderrOf returns the zero Output unless the process's standard error is a plain file.
// The process must be one that no user controls, since Append does not ask who may write the file.
func StderrOf(pid int) Output {
	link := fmt.Sprintf("/proc/%d/fd/%d", pid, syscall.Stderr)
	path, err := os.Readlink(link)
	var info syscall.Stat_t
	if err != nil || syscall.Stat(link, &info) != nil || info.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return Output{}
	}
	return Output{path, info.Ino, int(info.Uid), int(info.Gid)}
}

// Append writes as the file's owner, who may since have put another file in its place. The caller is root.
func (o Output) Append(text string) error {
	if o.Path == "" {
		return errors.New("it is not a file")
	}
	return As(o.UID, o.GID, func() error {
		file, err := os.OpenFile(o.Path, os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		var info syscall.Stat_t
		err = syscall.Fstat(int(file.Fd()), &info)
		if err == nil &&
			(info.Ino != o.Inode || int(info.Uid) != o.UID || info.Mode&syscall.S_IFMT != syscall.S_IFREG) {
			err = fmt.Errorf("%s has been replaced", o.Path)
		} else if err == nil {
			_, err = file.WriteString(text)
		}
		return errors.Join(err, file.Close())
	})
}
