package state

import (
	"fmt"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
)

func TestLoginIsChargedToAllItsUsersShares(t *testing.T) {
	jobOf := JobFinder(func(int) (Origin, bool) { return Origin{Login: "alice"}, true })
	share := func(job int, owner string, size, used uint64) Holding {
		unit := grant.Unit{Share: true, MemoryBytes: size}
		return Holding{Job: spool.JobID{Number: job}, Owner: owner, Unit: unit, UsedBytes: gpu.Known(used)}
	}
	for login, want := range map[uint64]string{8: "2[] 17[] 0[] ", 21: "2[] 30[] 0[] ", 22: "2[] 31[77] 0[] "} {
		holdings := []Holding{share(1, "alice", 2, 1), share(2, "alice", 30, 10), share(3, "bob", 40, 0)}
		jobOf.chargeLogins(holdings, []int{77}, []uint64{login})
		got := ""
		for _, held := range holdings {
			got += fmt.Sprintf("%d%v ", held.UsedBytes.Value, held.Logins)
		}
		if got != want {
			t.Errorf("a login with %d: got %q, want %q", login, got, want)
		}
	}
	for owner, want := range map[string]bool{"alice": true, "bob": false} {
		if mayRun, _ := jobOf.Share(spool.JobID{Number: 1}, owner, gpu.Known([]int{77}), []uint64{1}); mayRun != want {
			t.Errorf("the share of %s is in use: %t", owner, mayRun)
		}
	}
}
