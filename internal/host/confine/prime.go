package confine

import (
	"context"
	"os"
	"time"
)

// Prime makes an Add quick that comes within the next 100 ms. The first move between cgroups
// after a pause of some milliseconds waits 10 to 20 ms in the kernel. Prime takes that wait in
// the background, and prevents the pause, by moving this process to the cgroup that it is in.
//
// A process that moves itself must call stop first, or it may be moved back. stop may be repeated.
func Prime() (stop func()) {
	// Each move holds up the host's forks for a moment, so there are few.
	const interval, atMost = 4 * time.Millisecond, 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), atMost)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		own := ReadMounts().Of(os.Getpid())
		// A job's cgroup may be being emptied, and a move back into it would keep it from being removed.
		if own == nil || own[0].InJobCgroup() {
			return
		}
		for ctx.Err() == nil && own[0].Add(os.Getpid()) == nil {
			select {
			case <-ctx.Done():
			case <-time.After(interval):
			}
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}
