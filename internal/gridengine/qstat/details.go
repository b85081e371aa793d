package qstat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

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

// The values of CE_valtype that matter.
const (
	booleanType = 5
	rsmapType   = 10
)

// details is what "qstat -j -xml" says about a job's GPUs.
type details struct {
	owner     string
	titles    Titles
	immediate bool
	request   site.ScopedRequest
	// site has how each requested count is charged, as qmaster says now.
	site   site.Site
	grants []grant
	// withIDs are the requested RSMAPs of Open Cluster Scheduler's, whose grants have ids.
	withIDs []string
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
	var submitted string
	sets, requestsError := parseRequests(document)
	d.site = s
	for _, set := range sets {
		d.addRequests(set)
	}
	err = errors.Join(
		requestsError,
		decode(element(document, "JB_owner"), &d.owner),
		decode(element(document, "JB_job_name"), &d.titles.Name),
		decode(element(document, "JB_project"), &d.titles.Project),
		decode(element(document, "JB_submission_time"), &submitted),
		decode(element(document, "JB_type"), &typeBits),
		d.readGrants(document, id.Task),
	)
	unescape := strings.NewReplacer("%lt;", "<").Replace // which is how qstat -j writes it
	d.titles = Titles{unescape(d.titles.Name), unescape(d.titles.Project), parseTime(submitted)}
	d.immediate = typeBits&immediateBit != 0
	return d, err
}

// requestSet is a job's -l and -q for one scope.
type requestSet struct {
	Scope    site.Scope `xml:"JRS_scope"`
	Requests []request  `xml:"JRS_hard_resource_list>qstat_l_requests"`
	Soft     []request  `xml:"JRS_soft_resource_list>qstat_l_requests"`
	Queues   struct {
		List []struct {
			Name string `xml:"QR_name"`
		} `xml:",any"`
	} `xml:"JRS_hard_queue_list"`
	// showsGrants says that the set is Open Cluster Scheduler's.
	showsGrants bool
}

// parseRequests reads both Son of Grid Engine's plain lists and Open Cluster Scheduler's sets.
func parseRequests(job []byte) ([]requestSet, error) {
	var hard, soft struct {
		Requests []request `xml:",any"`
	}
	var plain requestSet
	var scoped struct {
		Sets []requestSet `xml:"ulong_sublist"`
	}
	err := errors.Join(
		decode(element(job, "JB_hard_resource_list"), &hard),
		decode(element(job, "JB_soft_resource_list"), &soft),
		decode(element(job, "JB_hard_queue_list"), &plain.Queues),
		decode(element(job, "JB_request_set_list"), &scoped),
	)
	plain.Requests, plain.Soft = hard.Requests, soft.Requests
	for i := range scoped.Sets {
		scoped.Sets[i].showsGrants = true
	}
	return append(scoped.Sets, plain), err
}

func (d *details) addRequests(set requestSet) {
	for _, r := range set.Requests {
		d.request.Add(d.site, set.Scope, r.Name, r.Value)
		if count, counts := d.site.Count(r.Name); counts {
			count.Per, count.Boolean = r.per(), r.Type == booleanType
			d.site = d.site.WithCount(count)
			if set.showsGrants && r.Type == rsmapType {
				d.withIDs = append(d.withIDs, r.Name)
			}
		}
	}
}

// readGrants reads one task's grants. Only Open Cluster Scheduler lists them.
func (d *details) readGrants(document []byte, task int) error {
	_, fromTask, _ := bytes.Cut(document, fmt.Appendf(nil, "<JAT_task_number>%d</JAT_task_number>", task))
	taskOnly, _, _ := bytes.Cut(fromTask, []byte("<JAT_task_number>"))
	var list struct {
		Grants []grant `xml:",any"`
	}
	err := decode(element(taskOnly, "JAT_granted_resources_list"), &list)
	d.grants = list.Grants
	return err
}
