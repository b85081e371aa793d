package rank

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/hooks"
)

const unset = "unset"

func list(text string) List {
	if text == unset {
		return List{}
	}
	return List{text, true}
}

// fourCards has card N on NUMA node N.
func fourCards(lost ...int) (snapshot gpu.Snapshot) {
	for i, uuid := range []string{"GPU-a0", "GPU-a1", "GPU-b2", "GPU-c3"} {
		var d gpu.Device
		d.UUID, d.NUMANode = uuid, gpu.Reading[int]{Value: i, Known: true}
		snapshot.Devices = append(snapshot.Devices, d)
	}
	for _, i := range lost {
		snapshot.Devices[i].Lost.Code = 15
	}
	return snapshot
}

// describe gives each GPU as NAME@NODE, and a warning as "!".
func describe(s Supply) string {
	var words []string
	for _, card := range s.GPUs {
		words = append(words, fmt.Sprintf("%s@%d", card.Name, card.NUMANode))
	}
	if s.Warning != nil {
		words = append(words, "!")
	}
	return strings.Join(words, " ")
}

func TestListIsReadAsCUDAReadsIt(t *testing.T) {
	for visible, want := range map[string]string{
		unset: "0@0 1@1 2@2 3@3", "": "", "-1": "", "NoDevFiles": "", "3, 01": "3@3 1@1", "1st,2": "1@1 2@2",
		"0,2,-1,1": "0@0 2@2", "0,,1": "0@0", "1,4,2": "1@1 !", "1,1": "!", "2,GPU-b": "!",
		"GPU-c3,GPU-b": "GPU-c3@3 GPU-b@2", "GPU-b,GPU-a": "GPU-b@2 !", "GPU-z,GPU-b": "!",
		"MIG-x,MIG-GPU-a0/1/0": "MIG-x@-1 MIG-GPU-a0/1/0@-1",
	} {
		if got := describe(OfHost(fourCards(), list(visible))); got != want {
			t.Errorf("%s: got %q, want %q", visible, got, want)
		}
	}
}

func TestLostCardShiftsNumbers(t *testing.T) {
	for visible, want := range map[string]string{
		unset:    "0@0 1@2 2@3",
		"1":      "1@2",
		"2,3":    "2@3 !",
		"GPU-a1": "!",
		"GPU-b":  "GPU-b@2",
	} {
		if got := describe(OfHost(fourCards(1), list(visible))); got != want {
			t.Errorf("%s: got %q, want %q", visible, got, want)
		}
	}
}

func TestGPUsOfAJob(t *testing.T) {
	units := grant.WholeCards(fourCards().Devices, "gpu")[2:]
	confined := hooks.Own{Grant: grant.Grant{Units: units}, Confined: true}
	byUUID := hooks.Own{Grant: grant.Grant{Units: units, ByUUID: true}, Confined: true}
	unconfined := hooks.Own{Grant: grant.Grant{Units: units}}
	afterLostCard := hooks.Own{Grant: grant.Grant{Units: units, UncertainIndices: true}}
	type cases map[string]struct {
		own                 hooks.Own
		visible, told, want string
	}
	check := func(job Job, all cases) {
		for name, c := range all {
			job.Own, job.Told, job.ReadDriver = c.own, list(c.told), func() gpu.Snapshot { return fourCards(0) }
			if got := describe(OfJob(job, list(c.visible))); got != c.want {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		}
	}
	check(Job{}, cases{
		"untouched":            {confined, "0,1", "2,3", "0@2 1@3"},
		"no variables":         {confined, unset, unset, "0@2 1@3"},
		"reordered":            {confined, "1,0", "2,3", "1@3 0@2"},
		"emptied":              {confined, "", "2,3", ""},
		"ended early":          {confined, "1,-1", "2,3", "1@3"},
		"beyond the grant":     {confined, "2,0", "2,3", "!"},
		"a UUID among numbers": {confined, "GPU-c", "2,3", "GPU-c@3"},
		"a number among UUIDs": {byUUID, "1", "2,3", "1@3"},
		"an instance":          {confined, "MIG-x", "2,3", "MIG-x@-1"},
		"another job's card":   {unconfined, "3,0", "2,3", "3@3 !"},
		"after a lost card":    {afterLostCard, "2", "2,3", "2@3"},
	})
	check(Job{InTask: true}, cases{
		"master has fewer":          {confined, "0", "5", "0@2 1@3"},
		"master has more":           {confined, "0,1,2", "0,1,2", "0@2 1@3"},
		"master has none":           {confined, "", "", "0@2 1@3"},
		"this host has none":        {hooks.Own{}, "0", "0", ""},
		"master's UUID":             {byUUID, "GPU-x", "0", "GPU-b2@2 GPU-c3@3"},
		"master's UUIDs, same card": {byUUID, "GPU-x,GPU-y", "2,3", "GPU-b2@2 GPU-c3@3"},
		"master's numbers":          {unconfined, "3", "3", "2@2 3@3"},
		"only the list was copied":  {unconfined, "3,4", "2,3", "2@2 3@3"},
		"none, of one":              {confined, "-1", "0", ""},
		"none, of none":             {unconfined, "-1", "", ""},
		"narrowed":                  {confined, "1", "0,1,2", "1@3"},
		"narrowed, unconfined":      {unconfined, "2", "1,2", "3@3"},
		"narrowed to a UUID":        {byUUID, "GPU-y", "0,1", "GPU-b2@2 !"},
		"narrowed beyond the grant": {confined, "3", "0,1,2,3", "0@2 !"},
	})
}

func TestTaskWithoutGrant(t *testing.T) {
	for name, c := range map[string]struct {
		task       Task
		host       gpu.Snapshot
		told, want string
	}{
		"beside another job": {Task{InSight: true, CardsAreHeld: true}, fourCards(), "1", "!"},
		"alone on the host":  {Task{InSight: true}, fourCards(), "1", "1@1 !"},
		"host without cards": {Task{InSight: true}, gpu.Snapshot{}, "1", ""},
		"job without hooks":  {Task{InSight: true}, fourCards(), unset, "1@1"},
		"in a container":     {Task{}, fourCards(), "1", "1@1 !"},
	} {
		if got := describe(c.task.WithoutGrant(c.host, list("1"), list(c.told))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARankWithoutGPUsPointsAtNone(t *testing.T) {
	for visible, want := range map[string]string{"0": "", unset: "", "-1": "-1"} {
		s := OfJob(Job{Told: list("0")}, list(visible))
		env := append(cell.Env{"CUDA_VISIBLE_DEVICES=0", "SGE_GPU=0"}, s.Narrowed(s.GPUs)...)
		if env.Get("CUDA_VISIBLE_DEVICES") != want || env.Get("SGE_GPU") != "" {
			t.Errorf("%s: got %v", visible, env)
		}
	}
}
