package driver

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"gpusensor/gpu"
)

// rapid fills every field, so one that the codec forgets shows here.
func TestStatesSurviveThePipe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent, received := rapid.Make[[2]gpu.State]().Draw(t, "states"), [2]gpu.State{}
		var c codec
		c.state(&sent[0])
		c.state(&sent[1])
		c.decoding = true
		c.state(&received[0])
		c.state(&received[1])
		if diff := cmp.Diff(sent, received, cmpopts.EquateEmpty()); diff != "" || len(c.data) > 0 {
			t.Errorf("%d bytes left over\n%s", len(c.data), diff)
		}
	})
}
