// Package doctor checks a host and its cluster, and says how to fix what is wrong.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
)

// Finding is something that is wrong or, without a Fix, worth knowing.
type Finding struct{ What, Fix string }

// Section is what was found in one area.
type Section struct {
	Name     string
	Findings []Finding
}

// Report is all that was checked.
type Report []Section

// Options say what to examine.
type Options struct {
	Config, Replay string
	// RunDir is state.RunDir on a real host.
	RunDir  string
	Cluster cluster.Client
}

type doctor struct {
	Options
	report       Report
	config       config.Config
	configBroken bool
	site         site.Site
	seenFiles    []string
}

// section begins the area that the findings after it belong to.
func (d *doctor) section(name string) { d.report = append(d.report, Section{Name: name}) }

func (d *doctor) problem(fix, format string, args ...any) {
	last := &d.report[len(d.report)-1]
	last.Findings = append(last.Findings, Finding{fmt.Sprintf(format, args...), fix})
}

func (d *doctor) note(format string, args ...any) { d.problem("", format, args...) }

func (d *doctor) failed(err error, fix string) { d.problem(cmp.Or(hint.Of(err), fix), "%v", err) }

// noteOn is problemOn for what is only worth knowing.
func (d *doctor) noteOn(names []string, format string) { d.problemOn(names, "", format) }

// problemOn reports one finding for all the names, if there are any. NAMES in fix stands for them.
func (d *doctor) problemOn(names []string, fix, format string) {
	if len(names) > 0 {
		d.problem(strings.ReplaceAll(fix, "NAMES", strings.Join(names, ",")), format, text.Some(names))
	}
}

// Examine changes nothing, apart from a trial cgroup that it removes again. For that it may
// mount cgroup v2, as the first job would.
func Examine(ctx context.Context, options Options) Report {
	d := &doctor{Options: options}
	d.checkConfiguration()
	d.checkSiteFile()
	facts, err := d.readCluster(ctx)
	d.checkHost(facts)
	if err != nil {
		d.section("cluster")
		if errors.Is(err, cell.ErrDenied) {
			d.note("not checked, since this is not an admin host; run gpusensor doctor on one too")
		} else {
			d.failed(err, "check that qconf -sc works")
		}
		return d.report
	}
	d.checkComplexes(facts)
	d.checkSensors(facts)
	d.checkCounts(facts)
	d.checkCapacities(facts)
	d.checkHooks(facts)
	d.checkPrograms(facts)
	d.checkQueuesAndJobs(facts)
	d.checkStranded(ctx, facts)
	d.checkObserved(facts)
	d.checkUsageFolder(facts)
	d.checkPolicy(facts)
	return d.report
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
	for _, err := range []error{sensorError, jobsError, usageError, policyError} {
		if err != nil {
			found = append(found, err)
		}
	}
	return found
}

// Problems counts the findings that need fixing.
func (r Report) Problems() (count int) {
	for _, section := range r {
		for _, finding := range section.Findings {
			if finding.Fix != "" {
				count++
			}
		}
	}
	return count
}

// Text returns a line for each section that is in order, and two for each problem.
func (r Report) Text(colored bool) string {
	var out strings.Builder
	wrong := "WRONG"
	if colored {
		wrong = text.Red.Paint(wrong)
	}
	for _, section := range r {
		if section.Findings == nil {
			fmt.Fprintf(&out, "ok     %s\n", section.Name)
		}
		for _, f := range section.Findings {
			if f.Fix == "" {
				fmt.Fprintf(&out, "note   %s: %s\n", section.Name, text.Line(f.What))
			} else {
				fmt.Fprintf(&out, "%s  %s: %s\n       fix: %s\n", wrong, section.Name, text.Line(f.What), text.Line(f.Fix))
			}
		}
	}
	return out.String()
}
