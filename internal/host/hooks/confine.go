package hooks

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/syslog"
)

// confine keeps the task to the grant's GPUs as far as the configuration asks for that, and
// reports whether it is so kept. The caller holds the lock.
func (h *hook) confine(g grant.Grant) (confined bool, err error) {
	if h.jobs.Confine == config.ConfineNever {
		return h.host.Confined(h.Job, h.shepherd), nil
	}
	required := h.jobs.Confine == config.ConfineOrRefuse
	scope, err := h.scope()
	if err != nil {
		return false, hint.With(err, "put text of several lines in a file or a job script, and submit the job again")
	}
	switch err := h.host.Confine(g, state.Confinement{PID: h.shepherd, Scope: scope, Lasting: required}); {
	case err == nil:
		return true, nil
	case required:
		return false, hint.Errorf("run gpusensor doctor on this host", "confinement is required, but %w", err)
	case os.Geteuid() == 0:
		h.noteUnconfined(g, err)
	}
	return false, nil
}

// noteUnconfined spares the output of jobs without GPUs, which lose nothing themselves.
func (h *hook) noteUnconfined(g grant.Grant, cause error) {
	incidents := h.host.Incidents(h.Job)
	incidents.Unconfined, incidents.Told = hint.Line(cause), len(g.Units) == 0 || !h.Parallel()
	h.host.SaveIncidents(h.Job, incidents)
	if len(g.Units) > 0 {
		h.warn("job %s runs unconfined on %s, so it must keep to CUDA_VISIBLE_DEVICES: %v", h.Job, h.Spool.Host(), cause)
	} else {
		syslog.Printf("job %s runs unconfined: %v", h.Job, cause)
	}
}

// scope returns the systemd scope that Open Cluster Scheduler will move the task to after
// the hook. It does that only in a cell that has a slice name.
func (h *hook) scope() (confine.Scope, error) {
	if h.Setting("systemd_scope") == nil {
		return confine.Scope{}, nil
	}
	top, err := os.ReadFile(filepath.Join(h.host.Env.CommonDir(), "slice_name"))
	if errors.Is(err, os.ErrNotExist) {
		return confine.Scope{}, nil
	} else if err != nil {
		return confine.Scope{}, err
	}
	slice, name, err := h.SystemdScope(strings.TrimSpace(string(top)))
	return confine.Scope{Slice: slice, Name: name}, err
}

// checkTasksWillBeConfined fails where confinement is required and the job could start tasks
// on other hosts that no hook sees.
func (h *hook) checkTasksWillBeConfined() error {
	if h.jobs.Confine != config.ConfineOrRefuse || h.OtherHosts() == nil || (spool.Task{Dir: h.Spool.JobDir(h.Job)}).Wrapped() {
		return nil
	}
	return hint.Errorf("an administrator can install the task wrapper with gpusensor setup --parallel",
		"confinement is required, but this job's tasks on other hosts would not be confined")
}
