package live_test

import (
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"gpusensor/gpu"
	"gpusensor/gpu/live"
	"gpusensor/internal/testing/testdriver"
)

// There is no TestMain: importing the package must be enough for this program to be a helper.

func TestRead(t *testing.T) {
	library := t.TempDir()
	testdriver.Build(t, library)
	t.Setenv("LD_LIBRARY_PATH", library)
	newHost := func(t *testing.T) *testdriver.Host {
		path := filepath.Join(t.TempDir(), "host")
		t.Setenv("STANDIN_NVML", path)
		host := testdriver.Create(t, path)
		host.Fill(2, testdriver.H100)
		return host
	}

	t.Run("a good card and a lost one", func(t *testing.T) {
		const gpuIsLost = 15
		newHost(t).Cards[1].Lost = gpuIsLost
		snapshot, err := live.Read(t.Context())
		if err != nil || len(snapshot.Devices) != 2 {
			t.Fatalf("got %+v, %v", snapshot, err)
		}
		good, lost := snapshot.Devices[0], snapshot.Devices[1]
		if good.UUID != testdriver.UUID(0) || good.Celsius != gpu.Known(31) ||
			len(good.PCIe) != 2 || good.Unhealthy() != "" {
			t.Errorf("the good card is %+v", good)
		}
		if lost.Lost.Code != gpuIsLost {
			t.Errorf("the lost card is %+v", lost)
		}
	})

	t.Run("a driver without cards", func(t *testing.T) {
		newHost(t).Count = 0
		if snapshot, err := live.Read(t.Context()); err != nil || len(snapshot.Devices) != 0 {
			t.Errorf("got %+v, %v", snapshot, err)
		}
	})

	t.Run("a driver that is not loaded", func(t *testing.T) {
		const driverNotLoaded = 9
		newHost(t).InitError = driverNotLoaded
		wantFailure(t.Context(), t, live.ErrNoDriver)
	})

	t.Run("a driver that crashes", func(t *testing.T) {
		newHost(t).Crash = 1
		wantFailure(t.Context(), t, nil)
	})

	t.Run("a driver that hangs past the deadline", func(t *testing.T) {
		newHost(t).Hang = testdriver.HangForEver
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		wantFailure(ctx, t, context.DeadlineExceeded)
	})

	t.Run("a caller that cancels while the driver hangs", func(t *testing.T) {
		host := newHost(t)
		host.Hang = testdriver.HangForEver
		ctx, cancel := context.WithCancel(t.Context())
		watcherDone := make(chan struct{})
		go func() {
			defer close(watcherDone)
			for atomic.LoadInt64(&host.Calls) == 0 && ctx.Err() == nil {
				runtime.Gosched()
			}
			cancel()
		}()
		wantFailure(ctx, t, context.Canceled)
		cancel()
		<-watcherDone
	})
}

// wantFailure wants an error that matches kind and no other. A nil kind matches none.
func wantFailure(ctx context.Context, t *testing.T, kind error) {
	t.Helper()
	snapshot, err := live.Read(ctx)
	if err == nil || snapshot.Fault.Code == 0 || len(snapshot.Devices) != 0 {
		t.Fatalf("got %+v, %v; want a fault and an error", snapshot, err)
	}
	for _, candidate := range []error{live.ErrNoDriver, context.DeadlineExceeded, context.Canceled} {
		if got, want := errors.Is(err, candidate), errors.Is(kind, candidate); got != want {
			t.Errorf("errors.Is(%q, %q) is %v", err, candidate, got)
		}
	}
}
