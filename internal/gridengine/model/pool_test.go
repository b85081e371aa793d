package model_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/testing/testcluster"
)

var gpu = model.Consumable{Name: "gpu", Per: site.PerJob}

func TestPoolsOfAHost(t *testing.T) {
	models := map[string]site.Layout{"a": {Models: []site.ModelQueue{{Queue: "all.q", Cards: 3}, {Queue: "t4.q", Cards: 1}}}}
	for _, c := range []struct {
		name, values string
		layouts      map[string]site.Layout
		reserved     bool
		// want has the size, what is in service and what is free of each pool.
		want string
		free float64
	}{
		{name: "a capacity", values: "gpu=3", want: "4/4/3", free: 3},
		{name: "no capacity", free: model.Unlimited},
		{name: "the cluster's", values: "gpu=gc:5", want: "6/6/5", free: 5},
		{name: "a lower load value", values: "gpu=hl:1", want: "4/2/1", free: 1},
		{name: "a reservation", values: "gpu=1", reserved: true, want: "4/4/1", free: 1},
		{name: "two drained", values: "gpu=3 cuda.unusable=2 cuda.usable=2", want: "4/3/3 +Inf/2/1", free: 1},
		{name: "the held card drained", values: "gpu=3 cuda.unusable=1 cuda.usable=4", want: "4/3/3 +Inf/3/3", free: 3},
		{name: "two models", values: "gpu=3", layouts: models, want: "4/4/3 3/3/2 1/1/1", free: 3},
		{name: "two models, and less on the host", values: "gpu=2", layouts: models, want: "3/3/2 3/3/2 1/1/1", free: 2},
	} {
		s := site.Site{Counts: []site.Count{{Name: gpu.Name, Per: gpu.Per}}, QuotaHosts: []string{"a"}, Layouts: c.layouts}
		cluster := model.Cluster{
			Site: s, Supplies: []qstat.Supply{testcluster.Host(s, "a", "@all.q @t4.q", c.values)},
			Jobs: []qstat.Row{testcluster.Running(1, "all.q@a", "gpu=1")},
		}.Indexed()
		if c.reserved {
			cluster.Reservations = []qstat.Reservation{{Hosts: []string{"a"}}}
		}
		var pools []string
		for _, p := range cluster.Stock(gpu).Pools("a") {
			pools = append(pools, fmt.Sprintf("%v/%v/%v", p.Size, p.InService, p.Free))
		}
		if got, free := strings.Join(pools, " "), cluster.Stock(gpu).Free("a", "all.q", "t4.q"); got != c.want || free != c.free {
			t.Errorf("%s: got %q with %v free, want %q with %v", c.name, got, free, c.want, c.free)
		}
	}
}

func TestWhatIsFreeOnceJobsHaveEnded(t *testing.T) {
	s, now := site.Site{Counts: []site.Count{{Name: gpu.Name, Per: gpu.Per}}}, time.Now()
	var jobs []qstat.Row
	for i, limit := range []string{",h_rt=7200", ",h_rt=3600", "", ",h_rt=60"} { // the last is overdue
		jobs = append(jobs, testcluster.Running(i+1, "all.q@a", "gpu=1"+limit))
		jobs[i].Started = now.Add(-10 * time.Minute)
	}
	cluster := model.Cluster{Site: s, Now: now, Jobs: jobs, Supplies: []qstat.Supply{testcluster.Host(s, "a", "gpu=0")}}.Indexed()
	pool, holders := cluster.Stock(gpu).Pools("a")[0], cluster.HoldersOn("a")
	first, second := pool.FreeWithout(holders[1].Outlasts), pool.FreeWithout(holders[0].Outlasts)
	if first != 1 || second != 2 {
		t.Errorf("got %v and then %v", first, second)
	}
	if !pool.IsHeldWithoutEnd() || !holders[3].End.IsZero() {
		t.Errorf("an end is promised for %+v", holders[2:])
	}
}

func TestACountForEachHostIsHeldInTheFirstQueueThere(t *testing.T) {
	count := model.Consumable{Name: "gpu", Per: site.PerHost}
	s := site.Site{Counts: []site.Count{{Name: count.Name, Per: count.Per}}}
	var rows []qstat.Row
	for _, instance := range []string{"all.q@a", "t4.q@a", "all.q@b", "t4.q@b"} {
		row := testcluster.Running(1, instance, "gpu=1")
		row.Master, row.Slots = instance == "t4.q@a", 4
		rows = append(rows, row)
	}
	cluster := model.Cluster{Site: s, Jobs: rows}.Indexed()
	held := cluster.Stock(count).Held
	got := fmt.Sprint(held("a", "all.q"), held("a", "t4.q"), held("b", "all.q"), held("b", "t4.q"))
	if got != "0 1 1 0" {
		t.Errorf("got %s", got)
	}
}
