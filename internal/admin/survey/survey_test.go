package survey

import (
	"errors"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// clusterWith has the hosts a and b, with the values given, and all.q on both.
func clusterWith(t *testing.T, complexes, onA, onB string, queues ...cluster.Instance) (state cluster.State) {
	var rows []string
	for row := range strings.SplitSeq("slots s INT YES;"+complexes, ";") {
		if f := strings.Fields(row); len(f) > 0 {
			rows = append(rows, strings.Join([]string{f[0], f[1], f[2], "<=", "YES", f[3], "0", "0"}, " "))
		}
	}
	var err error
	if state.Complexes, err = qconf.ParseComplexes(strings.Join(rows, "\n")); err != nil {
		t.Fatal(err)
	}
	values := func(list string) cluster.Object { return queue("", "", "16", list).Values() }
	state.Hosts = []cluster.Host{{Name: "a", Values: values(onA)}, {Name: "b", Values: values(onB)}}
	queues = append(queues, queue("all.q", "a", "16", ""), queue("all.q", "b", "16", ""))
	state.Instances = queues
	for _, instance := range state.Instances {
		if state.Queue(instance.Queue) == nil {
			state.Queues = append(state.Queues, cluster.Object{}.With("qname", instance.Queue))
		}
	}
	state.JoinInstances()
	return state
}

func queue(name, host, slots, values string) cluster.Instance {
	object := cluster.Object{}.With("slots", slots).With("complex_values", values)
	return cluster.Instance{Queue: name, Host: host, Object: object}
}

func TestDecide(t *testing.T) {
	small := []cluster.Instance{queue("gpu.q", "b", "4", "")}
	for name, c := range map[string]struct {
		complexes, onA, onB string
		queues              []cluster.Instance
		told                Told
		want                string
	}{
		"nothing":           {want: "by gpu."},
		"another name":      {complexes: "gpus g DOUBLE YES", onA: "gpus=4", want: "by gpus."},
		"only its shortcut": {complexes: "devices gpu INT JOB", onA: "devices=4", want: "by devices."},
		"beside a marker": {complexes: "gpu gpu BOOL NO;cuda cuda INT JOB",
			onA: "gpu=true,cuda=2", want: "by cuda."},
		"a marker alone": {complexes: "gpu gpu BOOL NO", onA: "gpu=true", want: "--count gpus|--count slots --queue QUEUE"},
		"for each model": {complexes: "coproc_v100 v INT JOB;coproc_t4 t INT JOB",
			onA: "coproc_v100=2,coproc_t4=2", want: "by coproc_v100 (model v100), coproc_t4 (model t4)."},
		"on different hosts": {complexes: "gpu gpu INT JOB;gpus gpus INT YES",
			onA: "gpu=2", onB: "gpus=2", want: "by gpu, gpus."},
		"two on one host": {complexes: "gpu gpu INT JOB;gpus gpus INT YES",
			onA: "gpu=2,gpus=2", want: "--count gpu|--count gpus|--count gpu,gpus"},
		"one of them chosen": {complexes: "gpu gpu INT JOB;gpus gs INT YES",
			onA: "gpu=2,gpus=2", told: Told{Counts: []string{"gs"}}, want: "by gpus."},
		"one that is unused": {complexes: "gpu gpu INT JOB;gpus gpus INT YES",
			onA: "gpus=2", want: "by gpus."},
		"a second one asked": {complexes: "gpus gpus INT YES", onA: "gpus=2",
			told: Told{Counts: []string{"gpu"}}, want: "--count gpus|--count gpu --ignore gpus"},
		"a second one allowed": {complexes: "gpus gpus INT YES", onA: "gpus=2",
			told: Told{Counts: []string{"gpu"}, Ignore: []string{"gpus"}}, want: "by gpu."},
		"any name":             {complexes: "boards b INT JOB", onA: "boards=4", want: "--count boards|--count gpu --ignore boards"},
		"any name, in a queue": {complexes: "boards b INT JOB", queues: []cluster.Instance{queue("gpu.q", "a", "32", "boards=4")}, want: "by boards."},
		"other things": {complexes: "gpu_mem gm INT JOB;matlab_lic ml INT JOB;big b INT JOB",
			onA: "gpu_mem=80,matlab_lic=2,big=500", want: "by gpu."},
		"parts of cards":                 {complexes: "gpu_mps m INT JOB", onA: "gpu_mps=40", want: "--ignore gpu_mps|--count gpu_mps"},
		"a number that is no consumable": {complexes: "ngpus n INT NO", onA: "ngpus=4", want: "--count gpu|--count slots --queue QUEUE"},
		"a string that marks hosts":      {complexes: "gpu_type t STRING NO", onA: "gpu_type=h100", want: "--count gpu|--count slots --queue QUEUE"},
		"a string beside a count": {complexes: "gpu_type t STRING NO;gpus g INT JOB",
			onA: "gpu_type=h100,gpus=2", want: "by gpus."},
		"lic by chance": {complexes: "gpu_public p INT JOB", onA: "gpu_public=4", want: "--count gpu_public|--count gpu --ignore gpu_public"},
		"mem by chance": {complexes: "gpu_members p INT JOB", onA: "gpu_members=4", want: "--count gpu_members|--count gpu --ignore gpu_members"},
		"one of two ignored": {complexes: "gpus g INT JOB;cuda c INT JOB",
			onA: "gpus=2,cuda=2", told: Told{Counts: []string{"gpu"}, Ignore: []string{"gpus"}},
			want: "--count cuda|--count gpu --ignore cuda,gpus"},
		"slots or the count": {complexes: "gpus g INT JOB", onA: "gpus=2", queues: small,
			told: Told{Queues: []string{"gpu.q"}}, want: "--count slots --queue gpu.q|--ignore slots"},
		"slots ignored": {complexes: "gpus g INT JOB", onA: "gpus=2", queues: small,
			told: Told{Queues: []string{"gpu.q"}, Ignore: []string{"slots"}}, want: "by gpus."},
		"slots":        {queues: small, want: "--count slots --queue gpu.q|--count gpu"},
		"slots chosen": {queues: small, told: Told{Counts: []string{"slots"}, Queues: []string{"gpu.q"}}, want: "by the slots of gpu.q."},
		"slots beside a count": {complexes: "gpus g INT JOB", onA: "gpus=2", queues: small,
			told: Told{Counts: []string{"slots"}, Queues: []string{"gpu.q"}}, want: "by gpus, the slots of gpu.q."},
		"a counted small queue": {complexes: "gpus g INT JOB", onB: "gpus=2", queues: small, told: Told{Queues: []string{"gpu.q"}}, want: "by gpus."},
		"a model by hand":       {complexes: "big b INT JOB", onA: "big=2", told: Told{Counts: []string{"big=*A100*"}}, want: "by big (model *a100*)."},
	} {
		surveyed := Take(clusterWith(t, c.complexes, c.onA, c.onB, c.queues...), nil, c.told.Queues)
		s, err := surveyed.Decide(site.New(site.DefaultCount), c.told)
		_, got, _ := strings.Cut(Describe(s), " counted ")
		if unclear, is := errors.AsType[*UnclearError](err); is {
			var flags []string
			for _, choice := range unclear.Choices {
				flags = append(flags, choice.Flags)
			}
			got = strings.Join(flags, "|")
		} else if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEarlierChoicesSurviveANewOne(t *testing.T) {
	v := Take(clusterWith(t, "big b INT JOB;gpu gpu INT JOB;gpus g INT JOB", "big=2,gpu=2,gpus=2", ""), nil, nil)
	earlier := site.Site{
		Counts:     []site.Count{{Name: "big", Model: "*a100*"}, {Name: "gpu"}},
		SlotQueues: []string{"gpu.q"},
		Digest:     "stored",
	}
	_, err := v.Decide(earlier, Told{})
	if unclear, is := errors.AsType[*UnclearError](err); !is || unclear.Choices[1].Flags != "--count 'big=*a100*,gpu'" {
		t.Errorf("got %#v", err)
	}
	s, err := v.Decide(earlier, Told{Counts: []string{"gpu"}, Queues: []string{"gpu.q"}})
	if !s.CountsSlotsOf("gpu.q") || err != nil {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestPartsOfCardsKeepAHostEvenIfIgnored(t *testing.T) {
	v := Take(clusterWith(t, "gpu_mps m INT JOB;gpu_old o INT JOB", "gpu_mps=400", "gpu_old=4"), nil, nil)
	for host, want := range map[string]string{"a": "gpu_mps", "b": ""} {
		if got := v.OtherCountOn(site.Offer{Host: host}, site.New("gpu"), []string{"gpu_mps", "gpu_old"}); got != want {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
}

func TestLengthOfANewCountsName(t *testing.T) {
	v := Take(clusterWith(t, "", "", ""), nil, nil)
	for length, isRefused := range map[int]bool{100: false, 101: true} {
		told := Told{Counts: []string{strings.Repeat("a", length)}}
		if _, err := v.Decide(site.New(site.DefaultCount), told); (err != nil) != isRefused {
			t.Errorf("%d letters: %v", length, err)
		}
	}
}
