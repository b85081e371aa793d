package qstat

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
)

// listedHost is an execution host as qhost shows it.
type listedHost struct {
	// Host has the values as Load, and each instance's slots, slots_used and state.
	cluster.Host
	// values are those of Load, with where each comes from.
	values Values
	// jobs have only their number, task, place, state and start.
	jobs []Row
}

func (c Client) qhost(ctx context.Context, options ...string) ([]listedHost, error) {
	document, err := c.run(ctx, "qhost", append([]string{"-xml"}, options...)...)
	if err != nil {
		return nil, err
	}
	return parseHosts(document)
}

// nameList returns the names as -F takes them.
func nameList(names ...[]string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(slices.Concat(names...)))), ",")
}

// parseHosts reads the output of "qhost -xml", with any of -F, -q and -j. It leaves out the global host.
func parseHosts(document []byte) (hosts []listedHost, err error) {
	host := listedHost{values: Values{}}
	var instance cluster.Instance
	var job Row
	for t := range tags(document) {
		switch string(t.name) {
		case "host":
			host = listedHost{Host: cluster.Host{Name: t.attribute("name")}, values: Values{}}
		case "hostvalue":
			// Open Cluster Scheduler shows np_load_avg. Either is "-" for a host that is down.
			if strings.HasSuffix(t.attribute("name"), "load_avg") && t.text() != "-" {
				host.Load = host.Load.With("load_avg", t.text())
			}
		case "resourcevalue":
			name, value := t.attribute("name"), valueOf(t.text(), t.attribute("dominance"))
			if !attribute.IsPlaceholder(name, value.Text) {
				host.Load, host.values[name] = append(host.Load, cluster.Entry{Name: name, Value: value.Text}), value
			}
		case "queue":
			instance = cluster.Instance{Queue: t.attribute("name"), Host: host.Name}
		case "queuevalue":
			name := strings.TrimSuffix(t.attribute("name"), "_string")
			instance.Object = append(instance.Object, cluster.Entry{Name: name, Value: t.text()})
		case "/queue":
			host.Instances = append(host.Instances, instance)
		case "job":
			job = Row{Master: true}
			job.Number, _ = strconv.Atoi(t.attribute("name"))
		case "jobvalue":
			job.set(t.attribute("name"), t.text())
		case "/job":
			host.jobs = append(host.jobs, job)
		case "/host":
			if host.Name != "global" {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts, checkWhole(document, "qhost")
}

func (r *Row) set(name, value string) {
	switch name {
	case "qinstance_name":
		r.Queue, r.Host, _ = strings.Cut(value, "@")
	case "job_state":
		r.State = value
	case "start_time":
		r.Started = parseTime(value)
	case "taskid":
		r.Tasks = value
	case "pe_master":
		r.Master = value != "SLAVE"
	}
}

// signed undoes the wrapping of what is free of an overbooked count, where that is printed as unsigned.
func signed(text string) string {
	const mostOverbooked = 1 << 16
	if len(text) < len("4294967295") {
		return text
	}
	number, err := strconv.ParseUint(text, 10, 64)
	switch {
	case err == nil && number > math.MaxInt64:
		return strconv.FormatInt(int64(number), 10)
	case err == nil && number <= math.MaxUint32 && number > math.MaxUint32-mostOverbooked:
		return strconv.Itoa(int(int32(number)))
	}
	return text
}
