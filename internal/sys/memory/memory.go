// Package memory keeps a long-lived process with little work small.
package memory

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// KeepSmall tunes the Go runtime for low use of memory and CPU.
func KeepSmall() {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(50)
	// While there is any work, the runtime's monitor wakes every 20 µs, at half the cost of a short
	// task. The kernel may put that off by a millisecond, also in the processes that this one starts.
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		_ = os.WriteFile("/proc/"+thread.Name()+"/timerslack_ns", []byte("1000000"), 0)
	}
}

// Trimmer gives up the pages of the program's file that only its start has used. Every
// library's initialisation touches some, and they would stay resident for good.
type Trimmer struct{ steps int }

// Step is to be called once for each report. The second call frees those pages.
func (t *Trimmer) Step() {
	if t.steps++; t.steps != 2 {
		return
	}
	program, _ := os.Executable()
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		// Only executable pages can be read from the file again: the loader writes to some of the others.
		if m.Pathname == program && m.Perms.Execute && !m.Perms.Write {
			// The first two keep the kernel from mapping the neighbours of each page that is used again.
			for _, advice := range []uintptr{unix.MADV_NOHUGEPAGE, unix.MADV_RANDOM, unix.MADV_DONTNEED} {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, advice)
			}
		}
	}
}
