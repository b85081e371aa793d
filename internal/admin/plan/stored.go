package plan

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// storedIntent is the part of the runs' intents that the site file does not have.
type storedIntent struct {
	Cover     Cover    `json:"cover"`
	Path      string   `json:"path,omitempty"`
	Ignore    []string `json:"ignore,omitempty"`
	Devices   int      `json:"devices,omitempty"`
	NoJSV     bool     `json:"no_jsv,omitempty"`
	FairShare bool     `json:"fair_share,omitempty"`
	partsForNewHosts
}

// IntentPath returns where the Intent is stored.
func IntentPath(commonDir string) string { return filepath.Join(commonDir, "gpusensor.intent") }

// loadIntent returns nil where there is none.
func loadIntent(commonDir string) (*storedIntent, error) {
	asked, found, err := file.ReadState[storedIntent](IntentPath(commonDir))
	if !found {
		return nil, err
	}
	return &asked, nil
}

// Recalled returns the options with the Path and the Devices that they leave to earlier runs.
func (s *State) Recalled(options Options) Options {
	options.Path = cmp.Or(options.Path, s.programPath(), options.OwnPath)
	if s.asked != nil {
		options.Devices = cmp.Or(options.Devices, s.asked.Devices)
	}
	return options
}

// programPath returns the one that setup was last given, or else one that has worked on a host; or "".
func (s *State) programPath() string {
	if s.asked != nil && s.asked.Path != "" {
		return s.asked.Path
	}
	var working []string
	for _, host := range s.Hosts {
		if path := sensorIn(s.Setting(host.Name, loadSensor)); path != "" {
			if o := s.Stored.Offer(host); o.Reporting || !o.Up && o.HasGPUs() {
				if path == sensorIn(s.Global.Get(loadSensor)) { // a host's own may be on trial
					return path
				}
				working = append(working, path)
			}
		}
	}
	return cmp.Or(working...)
}

// Remember returns the change that adds the intent of a run which has taken its steps to the stored
// one; nil if there is none to make. wasSetUp says that other runs came before it.
func (s *State) Remember(intent Intent, wasSetUp bool) []Change {
	var asked storedIntent
	if s.asked != nil && wasSetUp {
		asked = *s.asked
	}
	scopes := intent.Cover.orAll()
	if s.asked == nil && wasSetUp {
		scopes = slices.Concat(scopes, s.visibleCover())
		asked.ByModel = intent.ByModel == nil && s.splitsAllModels()
	}
	for _, scope := range scopes {
		asked.Cover = asked.Cover.with(scope)
	}
	asked.Path, asked.Devices = cmp.Or(intent.Path, asked.Path), cmp.Or(intent.Devices, asked.Devices)
	asked.Ignore = text.Distinct(asked.Ignore, intent.Ignore)
	if intent.Policy != nil {
		asked.NoJSV = intent.refusesJSV()
	}
	if intent.FairShare != nil {
		asked.FairShare = *intent.FairShare
	}
	asked.partsForNewHosts = asked.with(intent)
	if c := (Change{s.intentFile(), s.wholeValue(s.intentFile()), asValue(asked)}); c.Before != c.After && s.MayWrite {
		return []Change{c}
	}
	return nil
}

// Alters reports whether changes that Remember has returned make a difference to the Intent. They make none
// where they only store what the cluster shows already.
func (s *State) Alters(remembered []Change) bool {
	after := *s
	for _, c := range remembered {
		after.asked = new(storedIntent)
		_ = json.Unmarshal([]byte(c.After), after.asked) // as Remember has written it
	}
	was, _ := s.Intent()
	will, _ := after.Intent()
	return was.YAML() != will.YAML()
}

// Intent joins the stored one and the site file, without the names of what the site has removed
// since. Where none is stored, it goes by what the cluster shows.
func (s *State) Intent() (_ Intent, isSetUp bool) {
	asked := s.asked
	if asked == nil {
		asked = &storedIntent{Cover: s.visibleCover()}
	}
	in := Intent{
		Path: cmp.Or(s.programPath(), s.SensorPath()), Devices: asked.Devices,
		Count: survey.Items(s.Stored.Counts), SlotQueues: list.Where(s.Stored.SlotQueues, s.hasQueue),
		Ignore: list.Where(asked.Ignore, func(name string) bool { _, found := s.Complexes.Find(name); return found }),
	}
	if jsv := s.ServerJSV(); jsv.IsPolicyJSV() || asked.NoJSV && !jsv.Ours() {
		in.Policy = new(jsv.IsPolicyJSV())
	}
	for _, scope := range asked.Cover {
		hosts, queues := list.Where(scope.Hosts, s.hasHost), list.Where(scope.Queues, s.hasQueue)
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
	if asked.FairShare {
		in.FairShare = new(true)
	}
	s.addSiteFile(&in)
	s.addPartsForNewHosts(&in)
	return in, isSetUp
}

func (s *State) addSiteFile(in *Intent) {
	shares, parentOn := map[string][]int{}, map[string]string{}
	for _, host := range s.Hosts {
		layout := s.Stored.Layouts[host.Name]
		if layout.Models != nil {
			parentOn[host.Name] = layout.Models[0].Queue
		}
		for _, card := range layout.Shares {
			shares[host.Name] = append(shares[host.Name], card.Card)
			parentOn[host.Name] = s.Stored.Parents[card.Queue]
		}
	}
	in.Share, in.CopyQueues = nilIfEmpty(shares), s.copyQueues(parentOn)
	if s.Stored.NoQuota {
		in.Quota = new(false)
	}
	if s.Stored.NoUsageDir {
		in.UsageDir = NoUsageDir
	} else if s.Stored.UsageDir != string(usage.DefaultFolder(s.CommonDir)) {
		in.UsageDir = s.Stored.UsageDir
	}
}

// copyQueues takes the queue that each host has copies of. As far as an order can, it makes that the
// first that the host is in.
func (s *State) copyQueues(parentOn map[string]string) (queues []string) {
	left := list.Where(text.Distinct(slices.Collect(maps.Values(parentOn))), s.hasQueue)
	for left != nil {
		takesNoOthersHost := func(queue string) bool {
			return !slices.ContainsFunc(s.InstancesOf(queue), func(i cluster.Instance) bool {
				return parentOn[i.Host] != queue && slices.Contains(left, parentOn[i.Host])
			})
		}
		queues = append(queues, cmp.Or(cmp.Or(list.Where(left, takesNoOthersHost)...), left[0]))
		left = without(left, queues)
	}
	return queues
}

func (s *State) hasQueue(name string) bool { return s.Queue(name) != nil }

// hasHost takes any @group to exist.
func (s *State) hasHost(name string) bool {
	return isGroup(name) || slices.ContainsFunc(s.Hosts, func(host cluster.Host) bool {
		return cluster.SameHost(host.Name, name)
	})
}

// SensorPath returns where load_sensor has the program, or "".
func (s *State) SensorPath() string {
	path := sensorIn(s.Global.Get(loadSensor))
	for _, host := range slices.Sorted(maps.Keys(s.Local)) {
		path = cmp.Or(path, sensorIn(s.Local[host].Get(loadSensor)))
	}
	return path
}

// visibleCover returns what the cluster's configuration shows to be covered.
func (s *State) visibleCover() (cover Cover) {
	everywhere := HasSensor(s.Global.Get(loadSensor))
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
	withSensor := list.Where(hosts, func(host string) bool { return HasSensor(s.Setting(host, loadSensor)) })
	add(Scope{Hooks: NoHooks, Hosts: withSensor}, 0)
	if wrapped := list.Where(hosts, s.CoversQueues); wrapped != nil {
		add(Scope{Hosts: wrapped}, len(s.Stored.Offers(s.Hosts).Where(site.Offer.HandsOutCards)))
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
