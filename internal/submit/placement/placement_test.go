package placement

import (
	"reflect"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/policy"
	"gpusensor/qconf"
)

// clusterWith has a count that is charged so, and two hosts, of which the first has these values.
func clusterWith(t *testing.T, consumable, values string) *model.Cluster {
	complexes, err := qconf.ParseComplexes("gpu g DOUBLE <= YES " + consumable + " 0 0\ngpu_mem gm MEMORY <= FORCED JOB 0 0")
	if err != nil {
		t.Fatal(err)
	}
	state := cluster.State{Complexes: complexes, Hosts: []cluster.Host{
		{Name: "a", Values: cluster.ParseAssignments("gpu=2," + values)}, {Name: "b", Values: cluster.ParseAssignments("gpu=4")},
	}}
	for _, rules := range []string{"pe_name=smp,allocation_rule=$pe_slots", "pe_name=mpi,allocation_rule=$round_robin"} {
		state.Environments = append(state.Environments, cluster.ParseAssignments(rules))
	}
	return known.Idle(state, site.New("gpu").WithCount(site.ShareCount))
}

func jobFor(resources, environment string, slots int) policy.Job {
	return policy.Job{Global: policy.Scope{Resources: resources}, Environment: environment, MinSlots: slots, MaxSlots: slots}
}

func TestWhatJobsGet(t *testing.T) {
	const (
		values = "cuda.prefer.1=1,cuda.prefer.2=1"
		soft   = "-soft -l " + values
	)
	perJob, perSlot, alike := clusterWith(t, "JOB", values), clusterWith(t, "YES", values), clusterWith(t, "JOB", "")
	four := jobFor("gpu=4", "", 0)
	ownSoft, reserving, inReservation := four, four, four
	ownSoft.SoftQueues, reserving.Reserve, inReservation.Reservation = "fast.q", "y", "7"
	var placer Placer
	for name, c := range map[string]struct {
		cluster *model.Cluster
		job     policy.Job
		want    string
	}{
		"one card":                  {perJob, jobFor("g=1", "", 0), soft},
		"four cards":                {perJob, four, "-R y " + soft},
		"no card":                   {perJob, jobFor("gpu=0", "smp", 8), ""},
		"a share":                   {perJob, jobFor("gpu_mem=5G", "", 0), ""},
		"its own soft request":      {perJob, ownSoft, "-R y"},
		"its own -R":                {perJob, reserving, soft},
		"in an advance reservation": {perJob, inReservation, ""},
		"nothing to prefer":         {alike, four, "-R y"},
		"cards only for the master": {perJob, jobFor("gpu=1", "mpi", 4), soft},
		"a card in fractions":       {perSlot, jobFor("gpu=0.25", "smp", 4), soft},
		"a card for each slot":      {perSlot, jobFor("gpu=1", "smp", 2), "-R y " + soft},
		"cards on several hosts":    {perSlot, jobFor("gpu=1", "mpi", 4), "-R y"},
	} {
		for range 2 { // the second answer is a remembered one
			job, changes := placer.Place(c.cluster, c.job)
			if got := strings.Join(changes, " "); got != c.want || reflect.DeepEqual(job, c.job) != (changes == nil) {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		}
	}
}
