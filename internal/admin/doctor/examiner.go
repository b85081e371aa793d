package doctor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// HostExaminer runs the checks of a host for its load sensor, which reports the findings.
type HostExaminer struct {
	// Config, Replay and Path are as in Options.
	Config, Replay, Path string

	// What is dear to find out is kept for some runs: what qconf says of the host, and where a trial cgroup worked.
	state     cluster.State
	triedIn   confine.Group
	keptUntil time.Time
}

// hostFamilies are those that differ from host to host.
var hostFamilies = []family{configurationChecks, cardChecks, confinementChecks, observedHereChecks, fileChecks}

// longestMessage leaves the first problem room in a report, so that not only a note tells of it.
const longestMessage = 1000

// Examine returns the problems, and then the notes that are worth telling the head node.
func (e *HostExaminer) Examine(host state.Host, snapshot gpu.Snapshot) []attribute.Finding {
	isStale := time.Now().After(e.keptUntil)
	f := e.read(host, snapshot, isStale)
	findings := judgeBy(hostFamilies, f).Findings
	if !isStale && slices.ContainsFunc(findings, mayBeMendedWithQconf) {
		f = e.read(host, snapshot, true)
		findings = judgeBy(hostFamilies, f).Findings
	}
	var problems, notes []attribute.Finding
	for _, found := range findings {
		sent := attribute.Finding{
			Name: found.Name, IsNote: found.Severity == Note,
			Message: text.Cut(found.Message, longestMessage), Remedy: found.Remedy,
		}
		switch seen := f.here.observed; {
		case found.Severity == Problem:
			problems = append(problems, sent)
		case found.Name == "no-cards", found.Name == "observed-here" && seen.Refused+seen.Unasked == 0:
		default:
			notes = append(notes, sent)
		}
	}
	return append(problems, notes...)
}

// mayBeMendedWithQconf reports whether a problem may only be in what is kept of qconf's answers.
func mayBeMendedWithQconf(f Finding) bool {
	return f.Severity == Problem && (f.Section == confinementChecks.section || f.Section == fileChecks.section)
}

func (e *HostExaminer) read(host state.Host, snapshot gpu.Snapshot, afresh bool) *facts {
	if afresh {
		e.triedIn, e.keptUntil = "", time.Now().Add(time.Hour)
		client := cluster.Client{Client: qconf.Client{Env: host.Env, Timeout: 10 * time.Second}}
		if read, err := client.StateOn(context.Background(), host.Name()); err == nil {
			e.state = read
		}
	}
	f := &facts{qmaster: host.Env.Qmaster(), goals: []plan.Goal{{Options: plan.Options{Path: e.Path}}}}
	if f.Cluster.State = e.state; f.Hosts == nil { // as where qconf does not answer
		f.Hosts, f.Global = []cluster.Host{{Name: host.Name()}}, cluster.Object{{Name: "load_sensor", Value: e.Path}}
	}
	f.CommonDir = host.Env.CommonDir()
	f.config, f.configLoadError = config.Load(e.Config, f.CommonDir)
	f.configErrors = ConfigErrors(f.config)
	f.Stored, f.SiteError = site.Load(f.CommonDir, f.config.Consumable)
	f.deriveHooks()
	f.here = thisHost{name: f.Hosts[0].Name, replay: cmp.Or(e.Replay, f.config.Replay), snapshot: snapshot}
	f.readHostState(host, nil, host.HasHadGPUs(), e.triedIn)
	if f.here.confinement != nil {
		e.triedIn = f.here.confinement.triedIn
	}
	f.trusted = f.readTrustedFiles()
	return f
}
