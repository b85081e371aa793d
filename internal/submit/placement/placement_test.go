package placement

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/policy"
	"gpusensor/qconf"
)

// clusterWith has a count that is charged so, and two hosts, of which the first has these values.
func clusterWith(t *testing.T, consumable, values string) *model.Cluster {
	definitions := "gpu g DOUBLE <= YES " + consumable + " 0 0\ngpu_mem gm MEMORY <= FORCED JOB 0 0"
	complexes, err := qconf.ParseComplexes(definitions)
	if err != nil {
		t.Fatal(err)
	}
	state := cluster.State{Complexes: complexes, Hosts: []cluster.Host{
		{Name: "a", Values: cluster.ParseAssignments("gpu=2," + values)},
		{Name: "b", Values: cluster.ParseAssignments("gpu=4")},
	}}
	for _, rules := range []string{
		"pe_name=smp,allocation_rule=$pe_slots",
		"pe_name=mpi,allocation_rule=$round_robin",
	} {
		state.Environments = append(state.Environments, cluster.ParseAssignments(rules))
	}
	return model.Idle(state, site.New("gpu").WithCount(site.ShareCount), nil)
}

func jobFor(resources, environment string, slots int) policy.Job {
	return policy.Job{
		Global: policy.Scope{Resources: resources}, Environment: environment, MinSlots: slots, MaxSlots: slots,
	}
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

// mixedCluster has three hosts with two T4s and two with four H100s, and a count that is charged on each host.
// The edits, as in "h1/h_rt=60", are to a host's instance of all.q.
func mixedCluster(t *testing.T, edits ...string) cluster.State {
	complexes, err := qconf.ParseComplexes(`gpu g INT <= YES HOST 0 0
		cuda.model cuda.model RESTRING == YES NO NONE 0
		cuda.mem cuda.mem MEMORY <= YES NO 0 0
		cuda.urgency cuda.urgency DOUBLE <= YES NO 0 1000
		h_rt h_rt TIME <= YES NO 0:0:0 0
		h_vmem h_vmem MEMORY <= YES YES 0 0
		mem_free mf MEMORY <= YES NO 0 0
		num_proc p INT == YES NO 0 0
		owned owned BOOL == FORCED NO 0 0
		slots s INT <= YES YES 1 1000`)
	if err != nil {
		t.Fatal(err)
	}
	state := cluster.State{
		Complexes:  complexes,
		GlobalHost: cluster.Host{Values: cluster.ParseAssignments("cuda.urgency=1024")},
	}
	state.SchedulerConfiguration = cluster.ParseAssignments("weight_waiting_time=0.278")
	for _, name := range []string{"t1", "t2", "t3", "h1", "h2"} {
		values := "gpu=2,cuda.model=T4,cuda.mem=16G,cuda.prefer.1=1"
		load := "load_avg=0,num_proc=8,mem_free=1G,mem_total=512G"
		if name[0] == 'h' {
			values, load = "gpu=4,cuda.model=H100,cuda.mem=80G", "load_avg=0,num_proc=64,mem_free=1G,mem_total=256G"
		}
		instance := cluster.ParseAssignments("slots=8,pe_list=smp one,h_rt=INFINITY,h_vmem=INFINITY,user_lists=NONE")
		for _, edit := range edits {
			if entry, isForIt := strings.CutPrefix(edit, name+"/"); isForIt {
				attribute, value, _ := strings.Cut(entry, "=")
				instance = instance.With(attribute, value)
			}
		}
		state.Hosts = append(state.Hosts, cluster.Host{
			Name: name, Values: cluster.ParseAssignments(values), Load: cluster.ParseAssignments(load),
		})
		state.Instances = append(state.Instances, cluster.Instance{Queue: "all.q", Host: name, Object: instance})
	}
	for _, rules := range []string{"pe_name=smp,allocation_rule=$pe_slots", "pe_name=one,allocation_rule=1"} {
		state.Environments = append(state.Environments, cluster.ParseAssignments(rules+",slots=999"))
	}
	state.JoinInstances()
	return state
}

// placedOn returns the hard -l of a job once it is placed.
func placedOn(state cluster.State, job policy.Job) string {
	return computeAddition(model.Idle(state, site.New("gpu"), nil), job, true).resources
}

func TestNoJobIsPassedForEver(t *testing.T) {
	large, array := jobFor("gpu=1,cuda.mem=17G", "smp", 1), jobFor("gpu=1,cuda.mem=17G", "smp", 1)
	array.IsArray = true
	for _, site := range []struct{ perSecond, perSlot float64 }{{0.278, 1000}, {0.278, 0}, {0.278, 500}, {0.1, 100}} {
		state := mixedCluster(t)
		state.SchedulerConfiguration = cluster.ParseAssignments(fmt.Sprint("weight_waiting_time=", site.perSecond))
		state.Complexes.Rows[len(state.Complexes.Rows)-1].Urgency = fmt.Sprint(site.perSlot)
		// urgency is as Grid Engine works it out after so many hours of waiting.
		urgency := func(job policy.Job, hours float64) float64 {
			_, requested, _ := strings.Cut(placedOn(state, job), "cuda.urgency=")
			amount, _ := qstat.Amount(requested)
			return (1000*amount+site.perSlot)*float64(job.MinSlots) + 3600*hours*site.perSecond
		}
		for slots := 1; slots <= choosySlots; slots++ {
			four := urgency(jobFor("gpu=4", "smp", slots), 5)
			for name, isRight := range map[string]bool{
				"any card, a day earlier":     urgency(jobFor("gpu=1", "smp", 7), 5+24) < four,
				"any card, 3 days earlier":    urgency(jobFor("gpu=1", "smp", 1), 5+73) > four,
				"a job a minute earlier":      urgency(jobFor("gpu=2", "smp", 7), 5+1./60) > four,
				"a job a minute later":        urgency(jobFor("gpu=2", "smp", 7), 5-1./60) < four,
				"a large card, 1 h later":     urgency(large, 5-1) > four,
				"a large card, 4 h later":     urgency(large, 5-4) < four,
				"an array of them, 1 h later": urgency(array, 5-1) < four,
			} {
				if !isRight {
					t.Errorf("%+v: %s is on the wrong side of a job with four cards and %d slots", site, name, slots)
				}
			}
		}
	}
	state := mixedCluster(t)
	state.SchedulerConfiguration = cluster.ParseAssignments("weight_waiting_time=0")
	got := placedOn(state, jobFor("gpu=4", "smp", 1)) + " " + placedOn(state, large)
	if strings.Contains(got, "urgency") {
		t.Errorf("where no job could catch up by waiting: %s", got)
	}
}

func TestJobsForMoreOrLargerCardsGoFirst(t *testing.T) {
	for _, c := range []struct {
		asked string
		slots int
		want  string
	}{
		{"gpu=1", 1, "gpu=1"},
		{"gpu=1,cuda.mem=16G", 1, "gpu=1,cuda.mem=16G"},
		{"gpu=1,cuda.model=T4", 1, "gpu=1,cuda.model=T4"},
		{"gpu=1,cuda.mem=17G", 1, "gpu=1,cuda.mem=17G,cuda.urgency=65.000000"},
		{"gpu=1,cuda.model=h*", 8, "gpu=1,cuda.model=h*,cuda.urgency=7.250000"},
		{"gpu=2", 1, "gpu=2,cuda.urgency=63.000000"},
		{"gpu=4,h_rt=60", 1, "gpu=4,h_rt=60,cuda.urgency=63.000000"},
		{"gpu=4", 3, "gpu=4,cuda.urgency=20.333333"},
		{"gpu=4", 96, "gpu=4"},
		{"cuda.urgency=999,gpu=2", 1, "gpu=2,cuda.urgency=63.000000"},
		{"gpu=1,cuda.urgency=999", 1, "gpu=1"},
		{"h_rt=60,cuda.urgency=999", 1, "h_rt=60"},
	} {
		if got := placedOn(mixedCluster(t), jobFor(c.asked, "smp", c.slots)); got != c.want {
			t.Errorf("%s with %d slots: got %s, want %s", c.asked, c.slots, got, c.want)
		}
	}
	off, withoutValue := mixedCluster(t), mixedCluster(t)
	off.Complexes.Rows[3].Urgency, withoutValue.GlobalHost.Values = "0", nil
	got := placedOn(off, jobFor("gpu=4", "", 0)) + " " + placedOn(withoutValue, jobFor("gpu=4", "", 0))
	if got != "gpu=4 gpu=4" {
		t.Errorf("where it is of no use, or would keep the job from starting: %s", got)
	}
}

func TestJobOnSeveralHostsGetsAModelThatItCanReach(t *testing.T) {
	withQuota := func(rule string) cluster.State {
		state := mixedCluster(t)
		state.Quotas = []cluster.QuotaSet{{Name: "own", Enabled: true, Rules: []string{rule}}}
		return state
	}
	inTwoQueues := withQuota("queues {*} to gpu=1")
	inTwoQueues.Hosts[0].Instances[0].Queue = "other.q"
	down, restricted := mixedCluster(t), mixedCluster(t)
	limited := mixedCluster(t)
	limited.Hosts[3].Values = limited.Hosts[3].Values.With("h_rt", "300")
	down.Hosts[3].Load, restricted.Hosts[3].Access[0] = nil, "owners"
	for name, c := range map[string]struct {
		state cluster.State
		asked string
		hosts int
		want  string
	}{
		"the most cards":             {mixedCluster(t), "gpu=1", 2, "H100"},
		"enough hosts":               {mixedCluster(t), "gpu=1", 3, "T4"},
		"more than any model has":    {mixedCluster(t), "gpu=1", 4, ""},
		"one host":                   {mixedCluster(t), "gpu=1", 1, ""},
		"only one model will do":     {mixedCluster(t), "gpu=4", 2, ""},
		"its own choice":             {mixedCluster(t), "gpu=1,cuda.model=*", 2, "*"},
		"memory that both have":      {mixedCluster(t), "gpu=1,mf=100G,h_rt=600", 2, "H100"},
		"memory that one has":        {mixedCluster(t), "gpu=1,mf=300G", 2, ""},
		"what only qmaster compares": {mixedCluster(t), "gpu=1,p=8", 2, ""},
		"a host is down":             {down, "gpu=1", 2, "T4"},
		"a host lacks the -pe":       {mixedCluster(t, "h1/pe_list=smp"), "gpu=1", 2, "T4"},
		"a host's run time limit":    {mixedCluster(t, "h1/h_rt=00:05:00"), "gpu=1,h_rt=600", 2, "T4"},
		"a limit on a consumable":    {mixedCluster(t, "h1/h_vmem=4G"), "gpu=1,h_vmem=8G", 2, "T4"},
		"a limit that it keeps":      {mixedCluster(t, "h1/h_vmem=8G"), "gpu=1,h_vmem=8G", 2, "H100"},
		"a queue's capacity":         {mixedCluster(t, "h1/complex_values=h_vmem=4G"), "gpu=1,h_vmem=8G", 2, "T4"},
		"a capacity and a limit":     {mixedCluster(t, "h1/complex_values=h_vmem=64G", "h1/h_vmem=4G"), "gpu=1,h_vmem=8G", 2, "T4"},
		"a limit in complex_values":  {mixedCluster(t, "h1/complex_values=h_rt=300"), "gpu=1,h_rt=600", 2, "T4"},
		"a limit of the host":        {limited, "gpu=1,h_rt=600", 2, "T4"},
		"a queue's access list":      {mixedCluster(t, "h1/user_lists=owners"), "gpu=1", 2, ""},
		"a host's access list":       {restricted, "gpu=1", 2, ""},
		"a forced attribute":         {mixedCluster(t, "h1/complex_values=owned=TRUE"), "gpu=1", 2, ""},
		"a quota for some hosts":     {withQuota("users bob hosts @h100 to slots=0"), "gpu=1", 2, ""},
		"a quota for its queue":      {withQuota("users {*} queues all.q to slots=8"), "gpu=1", 2, "H100"},
		"one for another queue":      {withQuota("queues cpu.q hosts h1 to slots=0"), "gpu=1", 2, "H100"},
		"a quota for each queue":     {inTwoQueues, "gpu=1", 2, ""},
		"a quota for all hosts":      {withQuota("users {*} hosts {*} to slots=8"), "gpu=1", 2, "H100"},
	} {
		placed := placedOn(c.state, jobFor(c.asked, "one", c.hosts))
		if got := cluster.ParseAssignments(placed).Get("cuda.model"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestNoModelIsChosenAgainstAWishOrFromAnOldReading(t *testing.T) {
	state, notPlaced := mixedCluster(t), mixedCluster(t)
	for i, host := range notPlaced.Hosts {
		notPlaced.Hosts[i].Values = host.Values.Without("cuda.prefer.1")
	}
	open := model.Idle(state, site.New("gpu"), nil)
	closed := model.Idle(state, site.New("gpu"), qstat.Selection{"all.q@h1": true})
	var placer Placer
	for _, c := range []struct {
		name                   string
		current                *model.Cluster
		soft, softQueues, want string
	}{
		{"no wish", open, "", "", "H100"},
		{"a soft model", open, "arch=x,cuda.model=T4", "", ""},
		{"a soft host", open, "h=t*", "", ""},
		{"a soft queue", open, "", "t4.q", ""},
		{"another soft request", open, "arch=x", "", "H100"},
		{"no new reading", nil, "", "", ""},
		{"a queue has been disabled since", closed, "", "", "T4"},
		{"setup does not place jobs", model.Idle(notPlaced, site.New("gpu"), nil), "", "", ""},
	} {
		job := jobFor("gpu=1", "one", 2)
		job.SoftResources, job.SoftQueues = c.soft, c.softQueues
		placer.Current = func() *model.Cluster { return c.current }
		job, _ = placer.Place(open, job)
		if got := cluster.ParseAssignments(job.Global.Resources).Get("cuda.model"); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestZeroGoesWhereABudgetCouldStopIt(t *testing.T) {
	withCPUHost := func(values string) cluster.State {
		state := mixedCluster(t)
		state.Hosts = append(state.Hosts, cluster.Host{Name: "cpu", Values: cluster.ParseAssignments(values)})
		state.Instances = append(state.Instances, cluster.Instance{Queue: "all.q", Host: "cpu"})
		state.JoinInstances()
		return state
	}
	withCount := func(requestable, standard string) cluster.State {
		state := mixedCluster(t)
		state.Complexes.Rows[0].Requestable, state.Complexes.Rows[0].Default = requestable, standard
		return state
	}
	inOneQueue := withCPUHost("")
	last := len(inOneQueue.Instances) - 1
	inOneQueue.Instances[last].Host, inOneQueue.Instances[last].Queue = "h1", "cpu.q"
	inOneQueue.Hosts = inOneQueue.Hosts[:len(inOneQueue.Hosts)-1]
	for i := range inOneQueue.Hosts {
		inOneQueue.Hosts[i].Values, inOneQueue.Hosts[i].Instances = inOneQueue.Hosts[i].Values.Without("gpu"), nil
		inOneQueue.Instances[i].Object = inOneQueue.Instances[i].With("complex_values", "gpu=2")
	}
	inOneQueue.JoinInstances()
	for name, c := range map[string]struct {
		state       cluster.State
		asked, want string
	}{
		"all hosts have cards":     {mixedCluster(t), "h_rt=60,g=0", "h_rt=60"},
		"some have none":           {withCPUHost(""), "gpu=0", "cuda.model=*"},
		"it names a size":          {withCPUHost(""), "gpu=0,cuda.mem=80G", "cuda.mem=80G"},
		"those have a capacity":    {withCPUHost("gpu=0"), "gpu=0", ""},
		"only one queue has cards": {inOneQueue, "gpu=0", "gpu=0"},
		"the count is forced":      {withCount("FORCED", "0"), "gpu=0", "gpu=0"},
		"it has a default":         {withCount("YES", "1"), "gpu=0", "gpu=0"},
		"a later item counts":      {mixedCluster(t), "gpu=0,gpu=1", "gpu=0,gpu=1"},
	} {
		job := jobFor(c.asked, "", 0)
		if got := placedOn(c.state, job); got != c.asked {
			t.Errorf("%s, without a budget: got %q", name, got)
		}
		job.HasBudget = true
		if got := placedOn(c.state, job); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
