package setup

import (
	"slices"
	"testing"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cluster"
)

// Doctor goes on with such goals, and one without hosts is for all of them.
func TestGoalsKeepHostsThatCannotBeResolved(t *testing.T) {
	goals := []plan.Goal{{Scope: plan.Scope{Hosts: []string{"@gone"}}}}
	withoutQconf := cluster.Client{}
	withoutQconf.Env = []string{"PATH=" + t.TempDir(), "SGE_ROOT=" + t.TempDir()}
	_, err := Resolve(t.Context(), withoutQconf, goals)
	if err == nil || !slices.Equal(goals[0].Hosts, []string{"@gone"}) {
		t.Errorf("got %q, %v", goals[0].Hosts, err)
	}
}
