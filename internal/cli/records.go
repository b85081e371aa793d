package cli

import (
	"cmp"
	"os"
	"os/user"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/submit/policy"
)

// recordSource is where the usage and job commands read records, and what they learn on the way.
type recordSource struct {
	accounting.Reader
	caveats accounting.Caveats
	config  config.Config
	site    site.Site
	offers  site.Offers
}

const maxSkipWarnings = 20

func newRecordSource(c *cli.Context, each func(*usage.Record)) *recordSource {
	s := &recordSource{}
	s.Reader = accounting.Reader{Each: each, Timeout: c.Duration("timeout"), Skipped: func(err error) {
		if s.caveats.Skipped++; s.caveats.Skipped <= maxSkipWarnings {
			warn("skipped %v", err)
		}
	}}
	return s
}

// sharedFolder returns "" for a cluster that has none.
func (s *recordSource) sharedFolder(c *cli.Context) (folder usage.Folder, err error) {
	if s.config, err = loadConfig(c); err == nil {
		s.site, err = site.Load(commonDir(), s.config.Consumable)
	}
	return usage.Folder(s.site.UsageDir), err
}

// price returns nil, and notes why, if the weights cannot be read. The other figures do not depend on them.
func (s *recordSource) price(c *cli.Context) *accounting.Price {
	loaded, err := loadConfig(c)
	var rules *policy.Policy
	if err == nil {
		rules, err = policy.Read(loaded)
	}
	if err != nil {
		s.caveats.ChargeUnknown = err.Error()
		return nil
	}
	return &accounting.Price{Weights: rules.Weights}
}

// readCluster reads the shared folder, and meanwhile asks which hosts should be in it.
func (s *recordSource) readCluster(c *cli.Context, folder usage.Folder, patience time.Duration, until time.Time) error {
	var offers site.Offers
	client := qstat.Client{Env: os.Environ(), Timeout: patience}
	var offersError error
	var meanwhile sync.WaitGroup
	meanwhile.Go(func() { offers, offersError = client.Offers(c.Context, s.site) })
	arrivals, err := s.Folder(folder)
	if err != nil {
		return err
	}
	if meanwhile.Wait(); offersError != nil {
		s.caveats.HostsUnchecked = offersError.Error()
	}
	s.offers, s.caveats.Lacking = offers, accounting.Gaps(arrivals, offers, s.site.Digest, until)
	if s.Job != 0 || s.caveats.HostsUnchecked != "" {
		return nil
	}
	rows, err := client.Jobs(c.Context)
	if err != nil {
		s.caveats.HostsUnchecked = err.Error()
	}
	s.caveats.Lacking = accounting.WithUnrecorded(s.caveats.Lacking, arrivals, qstat.Bookings(rows, s.site))
	return nil
}

// addDepartments gives a record without one that of its user today. Son of Grid Engine does not tell the hooks a job's.
func (s *recordSource) addDepartments(c *cli.Context) {
	departments := sync.OnceValue(func() cluster.Departments {
		all, err := newCluster(c).Departments(c.Context)
		if err != nil {
			warn("some records have no department, and the users' cannot be read: %v", err)
			return nil
		}
		return all
	})
	pass, byUser := s.Each, map[string]string{}
	s.Each = func(r *usage.Record) {
		if r.Department == "" && departments() != nil {
			if byUser[r.User] == "" {
				byUser[r.User] = departments().Of(r.User, primaryGroupOf(r.User))
			}
			r.Department = byUser[r.User]
		}
		pass(r)
	}
}

// primaryGroupOf returns "" for a user whom this host does not know.
func primaryGroupOf(name string) string {
	if account, err := user.Lookup(name); err == nil {
		if group, err := user.LookupGroupId(account.Gid); err == nil {
			return group.Name
		}
	}
	return ""
}

// readNamed reads logs, or one folder like the shared one.
func (s *recordSource) readNamed(paths []string) error {
	if info, err := os.Stat(paths[0]); err != nil || !info.IsDir() || len(paths) > 1 {
		s.Named = true
		return s.Files(paths, nil)
	}
	arrivals, err := s.Folder(usage.Folder(paths[0]))
	if err == nil && !usage.Folder(paths[0]).HasRecords() {
		return hint.Errorf("name the logs themselves, or a copy of the shared folder",
			"%s has no host's directory with records", paths[0])
	}
	s.caveats.Lacking = accounting.Gaps(arrivals, nil, "", time.Time{})
	return err
}

// hostLogs returns this host's log and its rotations.
func hostLogs(loaded config.Config) ([]string, error) {
	settings, err := loaded.Usage()
	paths, listError := usage.Logs(settings.Log)
	return paths, cmp.Or(err, listError)
}

func (s *recordSource) warnOfCaveats() {
	if s.caveats.Skipped > maxSkipWarnings {
		warn("skipped %d damaged lines in all", s.caveats.Skipped)
	}
	if s.caveats.ChargeUnknown != "" {
		warn("the charge is left out, since the policy's weights cannot be read: %s", s.caveats.ChargeUnknown)
	}
	if s.caveats.HostsUnchecked != "" {
		warn("cannot tell whether any host's records are lacking: %s", s.caveats.HostsUnchecked)
	}
	for _, sentence := range accounting.Sentences(s.caveats.Lacking) {
		warn("%s", sentence)
	}
}

func noSharedFolder() error {
	return hint.Errorf("an administrator adds one with gpusensor setup --usage-dir DIR; "+
		"this host then needs that and "+site.Path(commonDir()),
		"this host knows of no shared folder for usage records")
}

func checkUsageDir(c *cli.Context, dir string) error {
	if err := plan.CheckUsageDir(dir); err != nil {
		return usageError(c, "--usage-dir %v", err)
	}
	return nil
}
