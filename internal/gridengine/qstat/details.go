package qstat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
)

type request struct {
	Name       string `xml:"CE_name"`
	Value      string `xml:"CE_stringval"`
	Consumable string `xml:"CE_consumable"`
	Type       int    `xml:"CE_valtype"`
}

func (r request) per() site.Per {
	switch r.Consumable {
	case "1", "true":
		return site.PerSlot
	case "2":
		return site.PerJob
	case "3":
		return site.PerHost
	}
	return ""
}

type grant struct {
	Name   string   `xml:"GRU_name"`
	Host   string   `xml:"GRU_host"`
	Amount float64  `xml:"GRU_amount"`
	IDs    []string `xml:"GRU_resource_map_list>element>RESL_value"`
}

// details is what "qstat -j -xml" says about a job's GPUs.
type details struct {
	owner     string
	immediate bool
	request   site.ScopedRequest
	// requested says that the job requests the count, and per how that is charged.
	requested bool
	per       site.Per
	grants    []grant
	// showsIDs says that the count is an RSMAP of Open Cluster Scheduler's, whose grants have ids.
	showsIDs bool
}

func (c Client) details(ctx context.Context, id spool.JobID, s site.Site) (details, error) {
	document, err := c.run(ctx, "qstat", "-j", strconv.Itoa(id.Number), "-xml")
	if _, failed := errors.AsType[*cell.Failure](err); failed && !errors.Is(err, cell.ErrUnreachable) {
		// Open Cluster Scheduler's qstat -j crashes on a host that may not ask; its qhost says so.
		if _, refusal := c.run(ctx, "qhost", "-h", "global"); errors.Is(refusal, cell.ErrDenied) {
			err = refusal
		}
	}
	if err != nil {
		return details{}, err
	}
	return parseDetails(document, id, s)
}

// parseDetails decodes only the few elements that it needs: an array's document grows by
// a kilobyte for each running task.
func parseDetails(document []byte, id spool.JobID, s site.Site) (d details, err error) {
	// Son of Grid Engine misspells this tag, and exits with 0 after printing it.
	if element(document, "comunication_error") != nil {
		var message string
		_ = decode(element(document, "AN_text"), &message)
		return d, cell.NewFailure("qstat -j", message)
	}
	if element(document, "JB_owner") == nil || element(document, "djob_info") == nil {
		return d, fmt.Errorf("qstat does not know job %d", id.Number)
	}
	const immediateBit = 0x1
	var typeBits int
	err = errors.Join(
		decode(element(document, "JB_owner"), &d.owner),
		decode(element(document, "JB_type"), &typeBits),
		d.readRequests(document, s),
		d.readGrants(document, id.Task, s),
	)
	d.immediate = typeBits&immediateBit != 0
	return d, err
}

// readRequests reads both Son of Grid Engine's one list and Open Cluster Scheduler's list per scope.
func (d *details) readRequests(document []byte, s site.Site) error {
	var plain struct {
		Requests []request `xml:",any"`
	}
	var scoped struct {
		Sets []struct {
			Scope    site.Scope `xml:"JRS_scope"`
			Requests []request  `xml:"JRS_hard_resource_list>qstat_l_requests"`
		} `xml:"ulong_sublist"`
	}
	err := errors.Join(
		decode(element(document, "JB_hard_resource_list"), &plain),
		decode(element(document, "JB_request_set_list"), &scoped),
	)
	d.addRequests(s, site.AllTasks, plain.Requests)
	for _, set := range scoped.Sets {
		d.addRequests(s, set.Scope, set.Requests)
		const rsmap = 10
		d.showsIDs = d.showsIDs || slices.ContainsFunc(set.Requests, func(r request) bool { return r.Name == s.Count.Name && r.Type == rsmap })
	}
	return err
}

func (d *details) addRequests(s site.Site, scope site.Scope, requests []request) {
	for _, r := range requests {
		d.request.Add(s, scope, r.Name, r.Value)
		if r.Name == s.Count.Name {
			d.requested, d.per = true, r.per()
		}
	}
}

// readGrants reads one task's grants of the count. Only Open Cluster Scheduler lists them.
func (d *details) readGrants(document []byte, task int, s site.Site) error {
	_, fromTask, _ := bytes.Cut(document, fmt.Appendf(nil, "<JAT_task_number>%d</JAT_task_number>", task))
	taskOnly, _, _ := bytes.Cut(fromTask, []byte("<JAT_task_number>"))
	var list struct {
		Grants []grant `xml:",any"`
	}
	err := decode(element(taskOnly, "JAT_granted_resources_list"), &list)
	for _, g := range list.Grants {
		if g.Name == s.Count.Name && g.Amount > 0 {
			d.grants = append(d.grants, g)
		}
	}
	return err
}
