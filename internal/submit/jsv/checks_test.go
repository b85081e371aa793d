package jsv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/file"
	"gpusensor/qconf"
)

// t4s is a host with two T4s and so many more. qconf fails while that is negative or nil.
type t4s struct{ more *atomic.Int32 }

func (h t4s) Definitions(_ context.Context, s *cluster.State) error {
	if h.more == nil || h.more.Load() < 0 {
		return errors.New("qconf has failed")
	}
	s.Complexes.Rows = []qconf.Complex{{Name: "gpu", Shortcut: "gpu", Type: "INT", Consumable: "JOB"}}
	return nil
}

func (h t4s) Hosts(_ context.Context, s *cluster.State) error {
	values := cluster.ParseAssignments(fmt.Sprint("cuda.model=Tesla_T4,gpu=", 2+h.more.Load()))
	instance := cluster.Instance{Queue: "gpu.q", Host: "a", Object: cluster.ParseAssignments("slots=8")}
	s.Hosts = []cluster.Host{{Name: "a", Values: values, Instances: []cluster.Instance{instance}}}
	return nil
}

func (t4s) Closed(context.Context) (qstat.Selection, error) { return nil, nil }

func withT4s(more *atomic.Int32) func(*peer, *verifier) {
	return func(p *peer, v *verifier) {
		v.commonDir, v.cluster.Source = filepath.Dir(p.config), t4s{more}
		p.must(file.WriteState(site.Path(v.commonDir), site.New("gpu")))
	}
}

func withoutPolicy(_ *peer, v *verifier) { v.withoutPolicy = true }

const refusedForCards = "RESULT STATE REJECT No host"

func TestTheClusterIsReadAgainAfterSetup(t *testing.T) {
	for _, mode := range []func(*peer, *verifier){withoutPolicy, func(*peer, *verifier) {}} {
		var more atomic.Int32
		p := start(t, "version: 1\npolicy: {}", withT4s(&more), mode)
		setUp := func(cards int32) {
			more.Store(cards)
			common := filepath.Dir(p.config)
			for before := file.StampOf(common); file.StampOf(common) == before; { // until its clock has ticked
				p.must(file.WriteState(filepath.Join(common, "gpusensor.record"), site.New("gpu")))
			}
		}
		want(t, p.submit("N x", "l_hard gpu=4"), refusedForCards, "Use -l gpu=2\n")
		setUp(-1)
		want(t, p.submit("N x", "l_hard gpu=4"), accept)
		want(t, p.submit("N x", "l_hard gpu=4,cuda.mem=80"), "RESULT STATE REJECT cuda.mem=80 is 80 bytes")
		setUp(2)
		want(t, p.submit("N x", "l_hard gpu=4"), accept)
		want(t, p.submit("N x", "l_hard gpu=5"), refusedForCards)
	}
}

func TestWithoutAPolicyOnlyMistakesAreRefused(t *testing.T) {
	p := start(t, rules+"  blocked_users: [alice]\n", withT4s(new(atomic.Int32)), withoutPolicy)
	for _, parameters := range [][]string{
		{"N x", "q_hard gpu.q"},
		{"CMDARG0 x\nBEGIN\nPARAM USER root", "N x"},
		{"CMDARG0 x\nPARAM l_hard gpu=9", "l_hard gpu=1", "N x"},
		{"l_hard gpu=1,arch=" + strings.Repeat("x", 1<<20), "N x"},
	} {
		wantOnly(t, p.submit(parameters...), accept)
	}
	want(t, p.submit("CMDARG0 import os\nprint(1)", "l_hard gpu=4", "N x"), refusedForCards)
	want(t, p.submit("l_hard gpu=1,cuda.model=%n", "N x"), refusedForCards+" can give -l gpu=1,cuda.model='％n'")
	p.configure("version: [")
	want(t, p.submit("N x", "l_hard gpu=4"), refusedForCards)
	p.must(os.WriteFile(site.Path(filepath.Dir(p.config)), []byte("{"), 0o644))
	wantOnly(t, p.submit("N x", "l_hard gpu=4"), accept)
}

func TestNoJobEscapesItsQuotaWhileTheComplexesAreUnread(t *testing.T) {
	const capped = "version: 1\npolicy: {gpus_at_once: {users: {other: 2}}}"
	unread, beforeSetup := start(t, capped, withT4s(nil)), start(t, capped, withT4s(new(atomic.Int32)))
	want(t, unread.submit("N x", "l_hard gpu=1"), "PARAM l_hard gpu=1,gpus_held=1\n")
	wantOnly(t, beforeSetup.submit("N x", "l_hard gpu=1"), accept)
}

func wantOnly(t *testing.T, reply, wanted string) {
	t.Helper()
	if reply != wanted {
		t.Errorf("got %.300q, want %q", reply, wanted)
	}
}

func TestWithoutAPolicyAPanicOrAHangCostsNoJob(t *testing.T) {
	defer func(was time.Duration) { patience = was }(patience)
	patience = time.Second
	release := make(chan struct{})
	defer close(release)
	p := start(t, "", withT4s(new(atomic.Int32)), withoutPolicy, func(_ *peer, v *verifier) {
		v.place = func(_ *model.Cluster, job policy.Job) (policy.Job, []string) {
			if job.Project == "hang" {
				<-release
			}
			panic("a bug")
		}
	})
	for _, project := range []string{"panic", "hang", "next"} {
		wantOnly(t, p.submit("N x", "l_hard gpu=1", "P "+project), accept)
	}
}

// sitesScript refuses the project "no", fails for two more, and gives the project "four" that many GPUs.
const sitesScript = `#!/bin/sh
while read -r line; do
	case $line in
	START) project=; echo SEND ENV; echo STARTED;;
	"PARAM P "*) project=${line##* };;
	"PARAM CMDARG0 "*) length=${#line};;
	"PARAM "*|"ENV "*) ;;
	QUIT) exit;;
	BEGIN) case $project in
		no) echo RESULT STATE REJECT not here;;
		dies) exit 1;;
		complains) echo oops >&2; echo RESULT STATE ACCEPT;;
		four) echo PARAM l_hard gpu=4; echo RESULT STATE CORRECT;;
		*) echo PARAM l_hard gpu=1; echo "RESULT STATE CORRECT saw $length";;
		esac;;
	*) echo ERROR unknown command;;
	esac
done
`

func TestTheSitesJSVSeesEachJobFirst(t *testing.T) {
	chained := func(p *peer, _ *verifier) {
		p.with = filepath.Join(t.TempDir(), "site.sh")
		p.must(os.WriteFile(p.with, []byte(sitesScript), 0o755))
	}
	p := start(t, "", withT4s(new(atomic.Int32)), withoutPolicy, chained)
	const corrected = "PARAM l_hard gpu=1\nRESULT STATE CORRECT saw "
	reply := p.submit("CMDARG0 "+strings.Repeat("x", 70000), "l_hard cuda.model=Tesla_T4", "N x")
	wantOnly(t, reply, corrected+"70014\n")
	wantOnly(t, p.submit("N x", "P no"), "RESULT STATE REJECT not here\n")
	want(t, p.submit("N x", "P four"), refusedForCards)
	want(t, p.submit("N x", "P dies"), "REJECT The JSV "+p.with+" has failed: it has ended")
	want(t, p.submit("N x", "P complains"), "REJECT The JSV "+p.with+" has failed: oops")
	wantOnly(t, p.submit("CMDARG0 a\nb\nQUIT\nSTART", "N x"), corrected+"15\n")
	p.must(os.Remove(p.with))
	want(t, p.submit("N x"), "RESULT STATE REJECT The JSV")

	p = start(t, rules, withT4s(new(atomic.Int32)), chained)
	want(t, p.submit("N x", "q_hard gpu.q"), corrected)
	want(t, p.submit("N x", "q_hard all.q"), "PARAM l_hard gpu=1,h_vmem=10G\nRESULT STATE CORRECT")
}
