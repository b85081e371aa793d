// Package doctor checks a host and its cluster, and says how to fix what is wrong.
package doctor

import (
	"context"
	"errors"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/submit/policy"
)

// Options say what to examine.
type Options struct {
	Config, Replay string
	// RunDir is state.RunDir on a real host.
	RunDir  string
	Cluster cluster.Client
}

type doctor struct {
	Options
	reporter
	config       config.Config
	configBroken bool
	site         site.Site
	seenFiles    []string
}

// Examine changes nothing, apart from a trial cgroup that it removes again. For that it may
// mount cgroup v2, as the first job would.
func Examine(ctx context.Context, options Options) Report {
	d := &doctor{Options: options, reporter: reporter{report: &Report{}}}
	d.examine(ctx)
	settings, _ := d.config.Doctor() // checkConfiguration has told of an error
	return d.report.without(settings.Silence)
}

func (d *doctor) examine(ctx context.Context) {
	d.checkConfiguration()
	d.checkSiteFile()
	facts, err := d.readCluster(ctx)
	d.hosts = cluster.HostNames(facts.Hosts)
	d.checkHost(facts)
	if err != nil {
		d.section("cluster")
		if errors.Is(err, cell.ErrDenied) {
			d.note("cluster-not-checked", "not checked, since this is not an admin host; run gpusensor doctor on one too")
		} else {
			d.failed("cluster-unreadable", err, "check that qconf -sc works")
		}
		return
	}
	d.checkComplexes(facts)
	d.checkSensors(facts)
	d.checkCounts(facts)
	d.checkCapacities(facts)
	d.checkHooks(facts)
	d.checkPrograms(facts)
	d.checkQueuesAndJobs(ctx, facts)
	d.checkStranded(ctx, facts)
	d.checkObserved(facts)
	d.checkUsageFolder(facts)
	d.checkPolicy(facts)
	d.checkPending(ctx, facts)
}

// ConfigErrors checks every section of a configuration.
func ConfigErrors(loaded config.Config) (found []error) {
	_, sensorError := loaded.Sensor()
	_, jobsError := loaded.Jobs()
	_, usageError := loaded.Usage()
	_, policyError := policy.Read(loaded)
	if loaded.Replay != "" {
		if _, err := source.ReadRecording(loaded.Replay); err != nil {
			found = append(found, loaded.File.Errorf([]string{"replay"}, "replay: %v", err))
		}
	}
	for _, err := range []error{sensorError, jobsError, usageError, policyError, checkSilence(loaded)} {
		if err != nil {
			found = append(found, err)
		}
	}
	return found
}
