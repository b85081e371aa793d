package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/text"
)

// maxReruns keeps a program that breaks cards from going round the whole cluster.
const maxReruns = 3

// statusReachesShepherd is false where a site's script calls the hook, and may ignore its exit status.
func statusReachesShepherd() bool {
	whole, _ := proc.Self().ShepherdsChild()
	return strings.HasPrefix(whole.Name, cluster.ProgramName)
}

// rerunAfterFault decides whether a job that has failed by itself is requeued. The line is for
// its output, and is empty if no card is known to have failed.
func (h *hook) rerunAfterFault(hadGPUs bool) (line string, requeue bool) {
	var faulty []string
	for _, host := range h.visibleHosts() {
		if host.Incidents(h.Job).Fault {
			faulty = append(faulty, host.Name())
		}
	}
	asks, _ := h.seemsToAskForGPUs()
	asks = asks || slices.ContainsFunc(h.OtherHosts(), func(other spool.Host) bool {
		return (site.ScopedRequest{}).At(h.site, other.Place).AsksForGPUs() // by its slots there
	})
	h.deadline = h.reportDeadline().Add(refuseTime)
	ctx, cancel := context.WithDeadline(context.Background(), h.deadline)
	defer cancel()
	if (hadGPUs || asks) && h.OtherHosts() != nil {
		// Even for a known fault, so that qmaster has heard of it before the job is placed again.
		if _, obstacle := h.checkRerunnable(ctx); obstacle == nil {
			faulty = text.Distinct(append(faulty, h.awaitOtherHosts(ctx)...))
		}
	}
	if faulty == nil {
		return "", false
	}
	cause := fmt.Sprintf("job %s has failed after a fault of its GPU on %s", h.Job, text.Some(faulty))
	earlier, obstacle := h.checkRerunnable(ctx)
	if obstacle == nil {
		// A job's first rerun cannot be one too many.
		if err := h.qstat().CountRerun(ctx, h.Job, earlier+1); err != nil && !h.IsFirstRun() {
			obstacle = fmt.Errorf("it has been requeued before, and this host cannot count how often: %w", err)
		}
	}
	if obstacle == nil {
		obstacle = h.ForgetSignal()
	}
	if obstacle != nil {
		line = cause + ", and is not run again: " + hint.Line(obstacle)
	} else {
		line = cause + ", and is requeued to run again from its start"
		h.host.NoteRequeue(h.Job, jobsStderr())
	}
	h.host.Log(line)
	return line, obstacle == nil
}

// checkRerunnable returns how often the job has been rerun for a fault, or why it must not be now.
func (h *hook) checkRerunnable(ctx context.Context) (earlier int, obstacle error) {
	if h.Client() != spool.NoClient {
		return 0, errors.New("it is interactive")
	}
	rerun, err := h.qstat().Rerun(ctx, h.Job)
	switch {
	case err != nil:
		return 0, fmt.Errorf("qmaster does not tell whether it is rerunnable: %w", err)
	case rerun.Deleted:
		return 0, errors.New("it has been deleted")
	case !rerun.Allowed:
		return 0, errors.New("it is not rerunnable, as qsub -r y would make it")
	case rerun.Count >= maxReruns:
		return 0, fmt.Errorf("it has been rerun %d times for such faults", rerun.Count)
	case !h.ownsStatus:
		return 0, errors.New("a script of the site's runs gpusensor's epilog")
	}
	return rerun.Count, nil
}

// awaitOtherHosts returns those of a parallel job's other hosts on which a card has failed under
// it. It waits for their next load reports, since the fault may be only a moment old.
func (h *hook) awaitOtherHosts(ctx context.Context) (faulty []string) {
	charge, _ := h.askCharge(ctx)
	var hosts []string
	for _, other := range h.OtherHosts() {
		hosts = append(hosts, other.Name)
	}
	if charge.MasterOnly != "" && h.elsewhere == nil {
		return nil
	}
	for {
		found, allHeard, _ := h.qstat().TaskFaults(ctx, h.Job, hosts, h.started)
		for _, host := range found {
			if name, _, _ := strings.Cut(host, "."); !slices.Contains(faulty, name) {
				faulty = append(faulty, name)
			}
		}
		if allHeard {
			break
		}
		if time.Now().After(h.reportDeadline()) {
			h.host.Logf("job %s ends before all its hosts have reported whether a card has failed under it", h.Job)
			break
		}
		time.Sleep(time.Second)
	}
	return faulty
}
