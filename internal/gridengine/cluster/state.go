package cluster

import (
	"context"
	"errors"
	"slices"

	"gpusensor/internal/sys/list"
	"gpusensor/internal/sys/wait"
	"gpusensor/qconf"
)

// State is the part of a cell's configuration that setup and doctor go by.
type State struct {
	Flavour   Flavour
	Complexes qconf.ComplexList
	Hosts     []Host
	// GlobalHost has the complex_values that hold for the whole cluster.
	GlobalHost Host
	Configurations
	SchedulerConfiguration Object
	Queues                 []Object
	Instances              []Instance
	// Environments are the parallel environments.
	Environments []Object
	Quotas       []QuotaSet
	Projects     []string
	Access       Access
}

// State reads it all, the parts at the same time.
func (c Client) State(ctx context.Context) (s State, err error) {
	// This one goes first, so that a cell that cannot be read is asked only once.
	if s.Complexes, err = c.Complexes(ctx); err != nil {
		return State{}, err
	}
	err = wait.All(
		func() error { return c.ReadCapacities(ctx, &s) },
		func() (err error) { s.Configurations, err = c.Configurations(ctx); return err },
		func() (err error) { s.Queues, err = c.All(ctx, "-sq", "qname"); return err },
		func() (err error) { s.Environments, err = c.All(ctx, "-sp", "pe_name"); return err },
		func() (err error) { s.Projects, err = c.Names(ctx, "-sprjl"); return err },
		func() (err error) { s.Access, err = c.Access(ctx); return err },
		func() error { s.Flavour = c.Flavour(ctx); return nil },
	)
	return s, err
}

// ReadCapacities fills in the hosts with their queue instances, the quotas and the scheduler's configuration.
func (c Client) ReadCapacities(ctx context.Context, s *State) error {
	err := wait.All(
		func() (err error) { s.Hosts, err = c.AllHosts(ctx); return err },
		func() (err error) { s.Instances, err = c.Instances(ctx, "*@*"); return err },
		func() (err error) { s.GlobalHost, err = c.GlobalHost(ctx); return err },
		func() (err error) { s.SchedulerConfiguration, err = c.SchedulerConfiguration(ctx); return err },
		func() (err error) { s.Quotas, err = c.Quotas(ctx); return err },
	)
	s.JoinInstances()
	return err
}

// StateOn reads what says which programs run on one host. The State has no Hosts if that has no queue.
func (c Client) StateOn(ctx context.Context, host string) (s State, err error) {
	if s.Instances, err = c.Instances(ctx, "*@"+host); len(s.Instances) == 0 || err != nil {
		return State{}, err
	}
	s.Hosts = []Host{{Name: s.Instances[0].Host}}
	if s.Configurations = c.configurationsOf(ctx, s.Hosts[0].Name); s.Global == nil {
		return State{}, errors.New("qconf -sconf printed nothing")
	}
	s.Flavour = c.Flavour(ctx)
	s.Environments, err = c.All(ctx, "-sp", "pe_name")
	return s, err
}

// JoinInstances gives each host its queue instances.
func (s *State) JoinInstances() {
	byHost := map[string][]Instance{}
	for _, instance := range s.Instances {
		byHost[instance.Host] = append(byHost[instance.Host], instance)
	}
	for i := range s.Hosts {
		s.Hosts[i].Instances = byHost[s.Hosts[i].Name]
	}
}

// Queue returns the queue with this name, or nil.
func (s State) Queue(name string) Object {
	if i := slices.IndexFunc(s.Queues, func(queue Object) bool { return queue.Get("qname") == name }); i >= 0 {
		return s.Queues[i]
	}
	return nil
}

// InstancesOf returns the instances of a queue.
func (s State) InstancesOf(queue string) []Instance {
	return slices.DeleteFunc(slices.Clone(s.Instances), func(i Instance) bool { return i.Queue != queue })
}

// EnvironmentsOf returns the parallel environments that a queue instance offers.
func (s State) EnvironmentsOf(i Instance) []Object {
	offered := SplitList(i.Get("pe_list"))
	return list.Where(s.Environments, func(pe Object) bool { return slices.Contains(offered, pe.Get("pe_name")) })
}
