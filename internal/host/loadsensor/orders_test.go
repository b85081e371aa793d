package loadsensor

import (
	"os"
	"testing"
	"time"
)

func TestSensorSeldomAsksForOrders(t *testing.T) {
	h := newTestHost(t, "host-1xt4.yaml")
	h.write(h.path("bin/test/qhost"), "#!/bin/sh\ncase \"$*\" in *order*) printf x >>$SGE_ROOT/asked; esac; exit 1\n")
	s := h.start()
	askedAfter := func(reports int) int {
		for range reports {
			for s.Report(); s.keeper.orders.Running(); {
				time.Sleep(time.Millisecond)
			}
			s.keeper.orders.last = s.keeper.orders.last.Add(-40 * time.Second)
		}
		asked, _ := os.ReadFile(h.path("asked"))
		return len(asked)
	}
	if asked := askedAfter(20); asked != 2 {
		t.Errorf("qmaster was asked %d times", asked)
	}
	h.drain(0)
	if asked := askedAfter(6); asked != 5 {
		t.Errorf("with a drain, qmaster was asked %d times", asked)
	}
}
