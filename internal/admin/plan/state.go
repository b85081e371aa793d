package plan

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/sys/file"
)

// State is what a plan is made from.
type State struct {
	// Cluster has its configuration and its jobs. Its supplies and reservations matter only to copies of queues.
	model.Cluster
	// DefaultRequests, the cell's sge_request, matters only to the removal of complexes.
	DefaultRequests string
	// Tickets are those that tend has given. They matter only to a removal.
	Tickets tended.Tickets
	// Members has the execution hosts of each of the RememberedGroups that has any.
	Members map[string][]string
	Files
	HeadNode
}

// HeadNode is what the host that makes a plan has on its disks.
type HeadNode struct {
	// MayWrite says that this user can write in the common directory.
	MayWrite bool
	CommonMount
	// MissingLinks are those of the program's Links that this host lacks, though it has the program.
	MissingLinks []string
	// UsageFolder is nil if it has not been looked at. The plan then leaves it alone.
	UsageFolder *Folder
	// Timer is nil if it has not been looked at. The plan then leaves it alone.
	Timer *Timer
}

// CommonMount is what the file system of the common directory means for a JSV there.
type CommonMount struct {
	// SharesWithQmaster says that qmaster is taken to see what this host writes.
	SharesWithQmaster bool
	RunsNoScripts     bool
}

// Folder is the state of the shared one for usage records.
type Folder struct {
	Missing, OpenToAll, HasRecords bool
	// Err says why it cannot be listed or, if it is Missing, created.
	Err error
}

// Files are what setup keeps in the cell's common directory. One that is damaged counts as absent.
type Files struct {
	CommonDir string
	// Stored is the site of the site file, or else that of the configuration.
	Stored site.Site
	Record Record
	// asked is nil where no run has stored what it was asked for.
	asked *storedIntent
	// scripts are those for the server JSV, by path.
	scripts map[string]string
	// SetUpAt is when the intent was last stored, and TendedAt when tend last ran; each is zero for never.
	SetUpAt, TendedAt time.Time
	// IsTended says that tend is running, and so keeps the quota to the hosts that need it.
	IsTended     bool
	hasTendedDir bool

	SiteError, RecordError, IntentError error
}

// LoadFiles takes the configuration's consumable. Its error is that of the site file and the
// record, without which nothing may be changed.
func LoadFiles(commonDir, consumable string, c cluster.State) (Files, error) {
	f := Files{CommonDir: commonDir, scripts: loadScripts(commonDir)}
	// The C sensor has some of the same complexes, but not this one.
	_, wasSetUp := c.Complexes.Find(attribute.Healthy.Name)
	f.Stored, f.SiteError = site.Load(commonDir, consumable)
	f.Record, f.RecordError = loadRecord(commonDir, wasSetUp || HasSensor(c.Global.Get(loadSensor)))
	f.asked, f.IntentError = loadIntent(commonDir)
	if info, err := os.Stat(IntentPath(commonDir)); err == nil {
		f.SetUpAt = info.ModTime()
	}
	if info, err := os.Stat(TendPath(commonDir)); err == nil {
		f.TendedAt, f.IsTended = info.ModTime(), time.Since(info.ModTime()) < TendSilence
	}
	f.hasTendedDir = file.StampOf(string(tended.In(commonDir))) != file.Stamp{}
	return f, errors.Join(f.SiteError, f.RecordError)
}

func (f Files) siteFile() Address { return Address{Kind: SiteKind, Object: site.Path(f.CommonDir)} }
func (f Files) recordFile() Address {
	return Address{Kind: RecordKind, Object: RecordPath(f.CommonDir)}
}
func (f Files) intentFile() Address {
	return Address{Kind: IntentKind, Object: IntentPath(f.CommonDir)}
}

// asValue returns the value of a file that holds the state.
func asValue[Content site.Site | Record | storedIntent](state Content) string {
	content, _ := json.Marshal(state)
	return string(content)
}

// objects returns a function that gives the object of an address, if that is of a kind with entries and is there.
func (s *State) objects() func(Address) (cluster.Object, bool) {
	objects := map[Address]cluster.Object{{Kind: ConfigurationKind, Object: Global}: s.Global}
	add := func(kind Kind, name string, object cluster.Object) {
		objects[Address{Kind: kind, Object: name}] = object
	}
	add(SchedulerKind, Global, s.SchedulerConfiguration)
	for host, local := range s.Local {
		add(ConfigurationKind, host, local)
	}
	for _, host := range s.Hosts {
		add(HostKind, host.Name, host.Values)
	}
	add(HostKind, Global, s.GlobalHost.Values)
	for _, queue := range s.Queues {
		add(QueueKind, queue.Get("qname"), queue)
	}
	for _, environment := range s.Environments {
		add(EnvironmentKind, environment.Get("pe_name"), environment)
	}
	for _, row := range s.Jobs {
		if row.OverrideTickets != 0 {
			withTickets := cluster.Object{}.With(ticketsEntry, strconv.Itoa(row.OverrideTickets))
			add(JobKind, strconv.Itoa(row.Number), withTickets)
		}
	}
	instances := sync.OnceValue(s.instancesByName)
	return func(where Address) (cluster.Object, bool) {
		if where.Kind == InstanceKind {
			instance, found := instances()[where.Object]
			return instance.Values(), found
		}
		object, found := objects[Address{Kind: where.Kind, Object: where.Object}]
		return object, found
	}
}

// values returns a function that gives what an address has now.
func (s *State) values() func(Address) string {
	objectAt := s.objects()
	return func(where Address) (value string) {
		object, found := objectAt(where)
		switch {
		case where.Entry != "":
			value, _ = object.Lookup(where.Entry)
		case found && where.Kind == ConfigurationKind:
			value = exists
		case found || where.Kind == NoticeKind || where.Kind == LayoutKind:
			recorded, _ := s.Record.at(where)
			value = recorded.After
		default:
			value = s.wholeValue(where)
		}
		return value
	}
}

// wholeValue returns that of an address whose kind has no entries.
func (s *State) wholeValue(where Address) string {
	switch where.Kind {
	case ComplexKind:
		if row, found := s.Complexes.Find(where.Object); found {
			return row.String()
		}
	case QuotaKind:
		if set, found := s.quota(where.Object); found {
			return set.String()
		}
	case SiteKind:
		if s.Stored.Digest != "" {
			return asValue(s.Stored)
		}
	case RecordKind:
		if s.Record.Found {
			return asValue(s.Record)
		}
	case IntentKind:
		if s.asked != nil {
			return asValue(*s.asked)
		} else if s.IntentError != nil {
			return "damaged"
		}
	case FolderKind:
		if !s.UsageFolder.Missing {
			return exists
		}
	case TendedKind:
		if s.hasTendedDir {
			return exists
		}
	case TimerKind:
		return s.Timer.Service
	case ScriptKind:
		return s.scripts[where.Object]
	case LinkKind:
		if !slices.Contains(s.MissingLinks, where.Object) {
			return cluster.ProgramName
		}
	}
	return ""
}
