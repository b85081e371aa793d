package setup

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/file"
)

// storedIntent is the part of the runs' intents that the site file does not have.
type storedIntent struct {
	Cover   Cover    `json:"cover"`
	Path    string   `json:"path,omitempty"`
	Ignore  []string `json:"ignore,omitempty"`
	Devices int      `json:"devices,omitempty"`
}

func intentPath(commonDir string) string { return filepath.Join(commonDir, "gpusensor.intent") }

// loadIntent returns nil where there is none.
func loadIntent(commonDir string) (*storedIntent, error) {
	asked, found, err := file.ReadState[storedIntent](intentPath(commonDir))
	if !found {
		return nil, err
	}
	return &asked, nil
}

// Remembered returns the Path and the Devices that earlier runs were given.
func Remembered(commonDir string) (options Options) {
	if asked, _ := loadIntent(commonDir); asked != nil { // the plan fails for one that is damaged
		options.Path, options.Devices = asked.Path, asked.Devices
	}
	return options
}

// CheckIntent fails if the stored intent cannot be read, which stops setup.
func CheckIntent(commonDir string) error {
	_, err := loadIntent(commonDir)
	return err
}

// storeIntent adds that of a run which has taken its steps, and has left the cluster in the state.
// wasSetUp says that others came before it.
func (r Runner) storeIntent(s state, intent Intent, wasSetUp bool) {
	var asked storedIntent
	if s.asked != nil && wasSetUp {
		asked = *s.asked
	}
	for _, scope := range intent.Cover.orAll() {
		asked.Cover = asked.Cover.with(scope)
	}
	if s.asked == nil && wasSetUp {
		for _, scope := range s.visibleCover() {
			asked.Cover = asked.Cover.with(scope)
		}
	}
	asked.Path, asked.Devices = cmp.Or(intent.Path, asked.Path), cmp.Or(intent.Devices, asked.Devices)
	asked.Ignore = distinct(slices.Concat(asked.Ignore, intent.Ignore))
	if s.asked != nil && asValue(*s.asked) == asValue(asked) || !s.mayWrite {
		return
	}
	if err := r.changeFiles([]Change{{Address: Address{Kind: intentKind, Object: intentPath(s.commonDir)}, After: asValue(asked)}}); err != nil {
		r.say("note: setup --export may lack what this run was asked for: %v", err)
	}
}

// Export returns the intent that the cluster has been set up with.
func (r Runner) Export(ctx context.Context, consumable string) (Intent, error) {
	defer r.progress("")
	s, err := r.read(ctx, consumable)
	if err = cmp.Or(err, s.intentError); err != nil {
		return Intent{}, err
	}
	intent, isSetUp := s.intent()
	if !isSetUp {
		return intent, hint.Errorf("run gpusensor setup first", "there is nothing to export: this cluster is not set up")
	}
	return intent, nil
}

// intent joins the stored one and the site file, without the names of what the site has removed
// since. Where none is stored, it goes by what the cluster shows.
func (s state) intent() (_ Intent, isSetUp bool) {
	asked := s.asked
	if asked == nil {
		asked = &storedIntent{Cover: s.visibleCover()}
	}
	in := Intent{
		Path: cmp.Or(asked.Path, s.sensorPath()), Devices: asked.Devices,
		Count: survey.Items(s.stored.Counts), SlotQueues: those(s.stored.SlotQueues, s.hasQueue),
		Ignore: those(asked.Ignore, func(name string) bool { _, found := s.Complexes.Find(name); return found }),
		Policy: cluster.Command(s.Global.Get(jsvURL)).Ours(),
	}
	for _, scope := range asked.Cover {
		hosts, queues := those(scope.Hosts, s.hasHost), those(scope.Queues, s.hasQueue)
		if scope.Queues != nil && queues == nil {
			scope = Scope{Hosts: scope.Hosts, Hooks: NoHooks}
		}
		if scope.Hosts == nil || hosts != nil {
			in.Cover = in.Cover.with(Scope{hosts, queues, scope.Hooks, scope.Parallel})
		}
	}
	isSetUp = in.Cover != nil
	if isSetUp && in.Cover[0].includes(Scope{}) {
		in.Cover = nil
	}
	s.addSiteFile(&in)
	return in, isSetUp
}

func (s state) addSiteFile(in *Intent) {
	shares, parents := map[string][]int{}, []string{}
	var split []string
	anyLeftMixed := false
	for _, host := range s.Hosts {
		layout := s.stored.Layouts[host.Name]
		if layout.Models != nil {
			split, parents = append(split, host.Name), append(parents, layout.Models[0].Queue)
		} else {
			anyLeftMixed = anyLeftMixed || site.KindIn(host.Values).Model == attribute.Mixed
		}
		for _, card := range layout.Shares {
			shares[host.Name], parents = append(shares[host.Name], card.Card), append(parents, s.stored.Parents[card.Queue])
		}
	}
	if split != nil {
		in.ByModel = &ByModel{On: true}
		if anyLeftMixed {
			in.ByModel.Hosts = split
		}
	}
	in.Share, in.CopyQueues = nilIfEmpty(shares), those(distinct(parents), s.hasQueue)
	if s.stored.NoQuota {
		in.Quota = new(false)
	}
	if s.stored.NoUsageDir {
		in.UsageDir = NoUsageDir
	} else if s.stored.UsageDir != string(usage.DefaultFolder(s.commonDir)) {
		in.UsageDir = s.stored.UsageDir
	}
}

// those returns the names that pass; nil if none does.
func those(names []string, passes func(string) bool) (some []string) {
	for _, name := range names {
		if passes(name) {
			some = append(some, name)
		}
	}
	return some
}

func (s state) hasQueue(name string) bool { return s.Queue(name) != nil }

// hasHost takes any @group to exist.
func (s state) hasHost(name string) bool {
	return strings.HasPrefix(name, "@") || slices.ContainsFunc(s.Hosts, func(host cluster.Host) bool { return cluster.SameHost(host.Name, name) })
}

// sensorPath returns where load_sensor has the program, or "".
func (s state) sensorPath() string {
	sensors := cluster.SplitList(s.Global.Get(loadSensor))
	for _, host := range slices.Sorted(maps.Keys(s.Local)) {
		sensors = append(sensors, cluster.SplitList(s.Local[host].Get(loadSensor))...)
	}
	return cmp.Or(those(sensors, IsSensor)...)
}

// visibleCover returns what the cluster's configuration shows to be covered.
func (s state) visibleCover() (cover Cover) {
	everywhere := hasSensor(s.Configurations)
	// add takes the hosts that have something, among those that a run for all would give it to.
	add := func(scope Scope, among int) {
		hasAny := scope.Hosts != nil
		if everywhere && len(scope.Hosts) >= among {
			scope.Hosts = nil
		}
		if hasAny || everywhere && scope.Hooks == NoHooks {
			cover = cover.with(scope)
		}
	}
	hosts := cluster.HostNames(s.Hosts)
	add(Scope{Hooks: NoHooks, Hosts: those(hosts, func(host string) bool {
		return slices.ContainsFunc(cluster.SplitList(s.Setting(host, loadSensor)), IsSensor)
	})}, 0)
	if wrapped := those(hosts, s.CoversQueues); wrapped != nil {
		add(Scope{Hosts: wrapped}, len(s.stored.Offers(s.Hosts).Where(site.Offer.HandsOutCards)))
	}
	parallel := cluster.Command(s.Global.Get(cluster.ShepherdCmd)).Ours()
	for _, queue := range s.Queues {
		name := queue.Get("qname")
		instances, hostsOf := s.InstancesOf(name), map[Hooks][]string{}
		for _, i := range instances {
			switch prolog := i.Hook("prolog", s.Configurations); {
			case s.isCopy(name) || s.CoversQueues(i.Host) || !prolog.Calls("prolog"):
			case prolog.Observes():
				hostsOf[Observe] = append(hostsOf[Observe], i.Host)
			default:
				hostsOf[Enforce] = append(hostsOf[Enforce], i.Host)
			}
		}
		add(Scope{hostsOf[Observe], []string{name}, Observe, false}, len(instances))
		add(Scope{hostsOf[Enforce], []string{name}, Enforce, parallel}, len(instances))
	}
	return cover
}
