package loadsensor

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/host/state"
)

func TestExaminationIsSeldomAndHoldsUpNoReport(t *testing.T) {
	h := newTestHost(t, "host-1xt4.yaml")
	var runs atomic.Int64
	var fileServer sync.Mutex
	options := h.options()
	options.Examine = func(state.Host, gpu.Snapshot) []attribute.Finding {
		fileServer.Lock()
		defer fileServer.Unlock()
		return []attribute.Finding{{Name: fmt.Sprint("run-", runs.Add(1))}}
	}
	s := h.startWith(options)
	want := func(name string) {
		t.Helper()
		if got := s.Report().Findings; len(got) != 1 || !strings.Contains(got[0].Value, "/"+name+":") {
			t.Fatalf("got %v, want %s", got, name)
		}
	}
	settle := func() {
		for s.examination.Running() {
			time.Sleep(time.Millisecond)
		}
	}
	s.Report()
	settle()
	for range 30 {
		want("run-1")
	}
	fileServer.Lock()
	h.drain(0)
	for range reportsPerExamination {
		want("run-1")
	}
	want(attribute.ExaminationHangs.Name)
	fileServer.Unlock()
	settle()
	want("run-2")
}
