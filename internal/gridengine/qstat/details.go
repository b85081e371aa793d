package qstat

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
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

func parseDetails(document []byte, id spool.JobID, s site.Site) (d details, err error) {
	found := map[int]Submission{}
	if err := parseSubmissions(document, found); err != nil {
		return d, err
	}
	job := found[id.Number]
	if job.Owner == "" {
		return d, fmt.Errorf("qstat does not know job %d", id.Number)
	}
	unescape := strings.NewReplacer("%lt;", "<").Replace // which is how qstat -j writes it
	titles := Titles{unescape(job.Name), unescape(job.Project), job.Department, job.Submitted}
	d = details{owner: job.Owner, titles: titles, immediate: job.Immediate, site: s}
	for _, item := range job.Items {
		d.request.Add(s, item.Scope, item.Name, item.Value)
		if count, counts := s.Count(item.Name); counts {
			count.Per, count.Boolean = item.Per, item.Type == Boolean
			if d.site = d.site.WithCount(count); job.hasSets && item.Type == RSMAP {
				d.withIDs = append(d.withIDs, item.Name)
			}
		}
	}
	d.grants, err = job.grantsOf(id.Task)
	return d, err
}
