package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/testing/testcluster"
)

// selector is a Qmaster that lets every instance pass, but for those that each filter names.
type selector map[string][]string

func (s selector) Select(option, value string) qstat.Selection {
	all := qstat.Selection{}
	for _, name := range []string{"all.q@a", "all.q@b", "all.t4.q@b"} {
		all[name] = !slices.Contains(s[option+" "+value], name)
	}
	return all
}

// Environment takes the name for the allocation rule.
func (selector) Environment(name string) qstat.Environment {
	return qstat.Environment{Rule: cluster.AllocationRule(name)}
}

func (selector) TriedRule(string, int) cluster.AllocationRule { return "" }

// values reads "name=hc:4 name=hf:text", with the level and the source as qstat has them.
func values(list string) qstat.Values {
	all := qstat.Values{}
	for item := range strings.FieldsSeq(list) {
		name, value, _ := strings.Cut(item, "=")
		amount, _ := qstat.Amount(value[3:])
		all[name] = qstat.Value{Text: value[3:], Amount: amount, Level: qstat.Level(value[0]), Source: qstat.Source(value[1])}
	}
	return all
}

// twoHosts has 4 H100s on a, of which bob's job holds 3. On b, all.q has 2 A100s and all.t4.q one T4.
// Each queue instance has 8 slots.
func twoHosts(per site.Per, qmaster selector) *model.Cluster {
	instance := func(queue, host string, used int, list string) qstat.QueueInstance {
		return qstat.QueueInstance{Name: queue + "@" + host, Queue: queue, Host: host, Slots: 8, Used: used, Values: values(list)}
	}
	layout := site.Layout{Models: []site.ModelQueue{{Queue: "all.q", Cards: 2}, {Queue: "all.t4.q", Cards: 1}}}
	c := model.Cluster{Site: site.Site{Counts: []site.Count{{Name: "gpu", Per: per}}}, Qmaster: qmaster, Supplies: []qstat.Supply{
		{
			Offer: site.Offer{Host: "a", Up: true, Cards: 4}, Values: values("gpu=hc:1 cuda.model=hf:H100 cuda.mem=hf:80G"),
			Instances: []qstat.QueueInstance{instance("all.q", "a", 1, "")},
		},
		{
			Offer: site.Offer{Host: "b", Up: true, Cards: 3, Layout: layout}, Values: values("gpu=hc:3"),
			Instances: []qstat.QueueInstance{
				instance("all.q", "b", 0, "cuda.model=qf:A100 cuda.mem=qf:40G"), instance("all.t4.q", "b", 0, "cuda.model=qf:T4 cuda.mem=qf:16G"),
			},
		},
	}}
	c.Jobs = []qstat.Row{{Number: 1, Owner: "bob", Queue: "all.q", Host: "a", Master: true, Slots: 1, Items: []qstat.Item{{Name: "gpu", Value: "3"}}}}
	return new(c.Indexed())
}

// submission reads "gpu=1,cuda.mem=80G", and then perhaps an allocation rule and the slots.
func submission(per site.Per, request string) (s qstat.Submission) {
	words := append(strings.Fields(request), "", "")
	slots, _ := strconv.Atoi(words[2])
	s.Environment, s.FewestSlots = words[1], cmp.Or(slots, 1)
	for _, item := range cluster.ParseAssignments(words[0]) {
		demand := map[string]qstat.Item{"gpu": {Per: per, Type: qstat.Double}, "cuda.mem": {Type: qstat.Memory}}[item.Name]
		demand.Name, demand.Value = item.Name, item.Value
		s.Items = append(s.Items, demand)
	}
	return s
}

func TestNowLaterOrNever(t *testing.T) {
	for _, c := range []struct {
		per           site.Per
		request, want string
	}{
		{site.PerJob, "gpu=2", "now"},
		{site.PerJob, "gpu=1,cuda.model=*t4*", "now"},
		{site.PerJob, "gpu=3", "later: cards_taken"},
		{site.PerJob, "gpu=2,cuda.mem=80G", "later: cards_taken"},
		{site.PerJob, "gpu=5", "never: too_large"},
		{site.PerJob, "gpu=2,cuda.model=*t4*", "never: too_large"},
		{site.PerJob, "gpu=2,cuda.model=*t4* $pe_slots 6", "never: too_large"},
		{site.PerJob, "gpu=1,cuda.mem=81G", "never: no_match"},
		{site.PerJob, "gpu=1,cuda.mem=80G 1 2", "never: no_match"},
		{site.PerJob, "gpu=1 $fill_up 23", "now"},
		{site.PerJob, "gpu=1 $fill_up 24", "later: resources_taken"},
		{site.PerJob, "gpu=1 $fill_up 25", "never: too_large"},
		{site.PerHost, "gpu=2 1 2", "later: cards_taken"},
		{site.PerHost, "gpu=3 1 2", "never: too_large"},
		{site.PerSlot, "gpu=1 $pe_slots 3", "now"},
		{site.PerSlot, "gpu=1 $pe_slots 4", "later: cards_taken"},
		{site.PerSlot, "gpu=1 $fill_up 7", "later: cards_taken"},
		{site.PerSlot, "gpu=1 $fill_up 8", "never: too_large"},
		{site.PerSlot, "gpu=3 2 8", "never: too_large"},
	} {
		f := New(twoHosts(c.per, nil), submission(c.per, c.request), nil)
		got := "now"
		if o := f.Loosest(nil); o.IsForGood() {
			got = fmt.Sprint("never: ", o.Failed.Cause)
		} else if o.Failed != nil {
			got = fmt.Sprint("later: ", o.Failed.Cause)
		}
		if got != c.want {
			t.Errorf("%s for each %s: got %s, want %s", c.request, c.per, got, c.want)
		}
	}
}

func TestMasterNeedsAQueueWhoseCapacityIsHidden(t *testing.T) {
	job := submission(site.PerJob, "gpu=1,cuda.mem=80G $fill_up 2")
	if !New(twoHosts(site.PerJob, selector{"-l gpu=1": {"all.q@a"}}), job, nil).LacksGPUsForGood() {
		t.Error("the master is put in a queue that cannot give it a card")
	}
	job = submission(site.PerJob, "gpu=1 $fill_up 20")
	if New(twoHosts(site.PerJob, selector{"-l gpu=1": {"all.q@a"}}), job, nil).Loosest(nil).Failed != nil {
		t.Error("the other tasks are kept out of it too")
	}
}

func TestPartOfACardOnlyWhereTheRuleIsSure(t *testing.T) {
	for request, want := range map[string]bool{
		"gpu=0.5": true, "gpu=0.5 $pe_slots 8": false, "gpu=0.3 $pe_slots 8": true, "gpu=0.5 3 6": true, "gpu=0.3 $fill_up 8": false,
	} {
		c, job := twoHosts(site.PerSlot, nil), submission(site.PerSlot, request)
		row := qstat.Row{Items: job.Items}
		if got := New(c, job, nil).PrologsRefusal(row.Request(c.Site)) != nil; got != want {
			t.Errorf("%s: got %t", request, got)
		}
	}
}

func TestEachScopeMustFit(t *testing.T) {
	for _, scope := range []site.Scope{site.MasterTask, site.SlaveTasks} {
		for request, want := range map[string]bool{"gpu=4 $fill_up 2": false, "gpu=5 $fill_up 2": true, "gpu=5 $fill_up 1": scope == site.MasterTask} {
			job := submission(site.PerSlot, request)
			job.Items[0].Scope = scope
			if got := New(twoHosts(site.PerSlot, nil), job, nil).LacksGPUsForGood(); got != want {
				t.Errorf("%s in scope %d: got %t", request, scope, got)
			}
		}
	}
}

func TestScreenGivesAlikeJobsOneVerdict(t *testing.T) {
	c := twoHosts(site.PerSlot, nil)
	for i, request := range []string{"gpu=5", "gpu=1", "gpu=0.5", "gpu=5,h_rt=60", "h_rt=60"} {
		c.Jobs = append(c.Jobs, qstat.Row{Number: 10 + i, Slots: 1, Items: testcluster.Items(request)})
	}
	for _, number := range ToScreen(c.Site, c.Jobs) {
		job := submission(site.PerSlot, "gpu="+c.Jobs[1+number-10].Requested("gpu"))
		job.Number = number
		c.Examined = append(c.Examined, job)
	}
	if got, err := Screen(c); fmt.Sprint(got) != "{[10 13] [12]}" || len(c.Examined) != 3 || err != nil {
		t.Errorf("got %v of %d jobs, %v", got, len(c.Examined), err)
	}
}

func TestOtherTasksMayCrowdTheMasterOut(t *testing.T) {
	for request, want := range map[string]bool{"gpu=2 $round_robin 2": true, "gpu=2 $round_robin 3": false, "gpu=1 $round_robin 3": true} {
		c := twoHosts(site.PerJob, nil)
		c.Supplies[1].Values["slots"] = qstat.NewValue("2", qstat.OfHost, qstat.Consumable)
		f := New(c, submission(site.PerJob, request), nil)
		if o := f.Loosest(nil); o.Failed != nil || f.KeepsRoomForMaster(o.Rule, o.Instances) != want {
			t.Errorf("%s: want %t; failed %v", request, want, o.Failed)
		}
	}
}

func TestAQueuesSizeCountsAllThatAParallelJobHoldsThere(t *testing.T) {
	c := twoHosts(site.PerJob, nil)
	c.Supplies[1].Values = values("gpu=hc:1")
	c.Supplies[1].Instances[0].Values["gpu"] = qstat.NewValue("0", qstat.OfQueue, qstat.Consumable)
	other, master := testcluster.Running(2, "all.t4.q@b", "gpu=2"), testcluster.Running(2, "all.q@b", "gpu=2")
	other.Master, other.Slots, master.Slots = false, 2, 2
	c.Jobs = append(c.Jobs, other, master)
	o := New(new(c.Indexed()), submission(site.PerJob, "gpu=2,cuda.model=A100"), nil).Loosest(nil)
	if o.Failed == nil || o.Failed.Cause != CardsTaken {
		t.Errorf("got %+v", o.Failed)
	}
}

func TestForecastCountsOnlyOnWhatIsSure(t *testing.T) {
	all, none := func(*model.Holder) bool { return true }, func(*model.Holder) bool { return false }
	job := submission(site.PerJob, "gpu=4 $pe_slots 2")
	f := New(twoHosts(site.PerJob, nil), job, nil)
	if hasRoom := f.Forecast(f.Conditions(nil)); hasRoom == nil || !hasRoom(all) || hasRoom(none) {
		t.Error("the end of the job that has the cards must make room, and nothing else")
	}
	job.MasterQueues = []string{"all.q@b"}
	if f = New(twoHosts(site.PerJob, nil), job, nil); f.Forecast(f.Conditions(nil)) != nil {
		t.Error("room is foreseen on a host that -masterq rules out")
	}
}

func TestOnlyTheFirstRuleOfASetApplies(t *testing.T) {
	rule := func(name, queue, resource, most string) (u qstat.QuotaUse) {
		u.Rule, u.Users, u.Queues = name, []string{"alice"}, []string{queue}
		u.Limit.Resource, u.Limit.Most, u.Limit.Used = resource, most, "1"
		return u
	}
	usedUp := rule("site/2", "*", "gpu", "1")
	for name, c := range map[string]struct {
		earlier qstat.QuotaUse
		fits    bool
	}{
		"one for the same count":   {rule("site/1", "all.q", "gpu", "8"), true},
		"one for another resource": {rule("site/1", "all.q", "slots", "8"), true},
		"one with a formula":       {rule("site/1", "all.q", "gpu", "$num_proc"), true},
		"one for another queue":    {rule("site/1", "cpu.q", "gpu", "8"), false},
		"one of another set":       {rule("other/1", "all.q", "gpu", "8"), false},
	} {
		cluster, job := twoHosts(site.PerJob, nil), submission(site.PerJob, "gpu=1")
		job.Owner, cluster.QuotaUses = "alice", map[string][]qstat.QuotaUse{"alice": {c.earlier, usedUp}}
		if o := New(cluster, job, nil).Loosest(nil); (o.Failed == nil) != c.fits || !c.fits && o.Failed.Cause != Quota {
			t.Errorf("after %s: failed at %+v", name, o.Failed)
		}
	}
}

func TestQuotaCountsAJobWhoseMasterIsInAnotherQueue(t *testing.T) {
	c, job := twoHosts(site.PerSlot, selector{"-q all.q": {"all.t4.q@b"}}), submission(site.PerSlot, "gpu=1")
	job.Queues = []string{"all.q"}
	task := qstat.Row{Number: 2, Owner: "alice", Queue: "all.q", Host: "b", Slots: 2, Environment: "mpi", Items: job.Items}
	master := task
	master.Queue, master.Host, master.Master = "cpu.q", "a", true
	c.Jobs = []qstat.Row{master, task}
	var rule qstat.QuotaUse
	rule.Rule, rule.Queues = "site/1", []string{"all.q"}
	rule.Limit.Resource, rule.Limit.Most, rule.Limit.Used = "gpu", "1", "1"
	job.Owner, c.QuotaUses = "alice", map[string][]qstat.QuotaUse{"alice": {rule}}
	f := New(new(c.Indexed()), job, nil)
	hasRoom := f.Forecast(f.Conditions(nil))
	if hasRoom(func(*model.Holder) bool { return false }) || !hasRoom(func(*model.Holder) bool { return true }) {
		t.Error("the quota must be used up until that job ends, and no longer")
	}
}
