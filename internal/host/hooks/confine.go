package hooks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

// mustConfine reports whether a job that cannot be confined is refused. A host that an earlier
// release has set up goes on running such jobs, until setup has checked it and added the task wrapper.
func (h *hook) mustConfine() bool {
	if h.jobs.Confine == config.ConfineAsSetUp {
		return os.Geteuid() == 0 && (h.Covered() || h.site.MustConfine(h.host.Name()) && h.Wrapped())
	}
	return h.jobs.Confine == config.ConfineOrRefuse
}

// confine puts the task in a cgroup that allows only the grant's GPUs, if the configuration
// asks for that, and reports whether the task is in one. The caller holds the lock.
func (h *hook) confine(g grant.Grant) (confined bool, err error) {
	if h.jobs.Confine == config.ConfineNever {
		return h.host.Confined(h.Job, h.shepherd), nil
	}
	required := h.mustConfine()
	scope, err := h.scope()
	if err != nil {
		return false, hint.With(err, "put text of several lines in a file or a job script, and submit the job again")
	}
	if h.shepherd == os.Getpid() { // as in the task wrapper
		h.stopPriming()
	}
	err = h.host.Confine(g, state.Confinement{PID: h.shepherd, Scope: scope, Required: required})
	switch {
	case err == nil:
		return true, nil
	case required:
		return false, hint.Errorf("run gpusensor doctor on this host", "confinement is required, but %w", err)
	case os.Geteuid() == 0:
		h.noteUnconfined(g, err)
	}
	return false, nil
}

// noteUnconfined records that the job could not be confined. A job without GPUs is not warned,
// as it loses nothing. A parallel task has no output here, so the epilog warns for it.
func (h *hook) noteUnconfined(g grant.Grant, cause error) {
	incidents := h.host.Incidents(h.Job)
	incidents.Unconfined = hint.Line(cause)
	incidents.Told = len(g.Units) == 0 || !h.Parallel()
	h.host.SaveIncidents(h.Job, incidents)
	if len(g.Units) > 0 {
		h.warn(fmt.Sprintf("job %s runs unconfined on %s, so it must keep to CUDA_VISIBLE_DEVICES: %v",
			h.Job, h.host.Name(), cause))
	} else {
		h.host.Logf("job %s runs unconfined: %v", h.Job, cause)
	}
}

// scope returns the systemd scope that Open Cluster Scheduler will move the task to after
// the hook. It does that only in a cell that has a slice name.
func (h *hook) scope() (confine.Scope, error) {
	if h.Setting("systemd_scope") == nil {
		return confine.Scope{}, nil
	}
	cellSlice, err := os.ReadFile(filepath.Join(h.host.Env.CommonDir(), "slice_name"))
	if errors.Is(err, os.ErrNotExist) {
		return confine.Scope{}, nil
	} else if err != nil {
		return confine.Scope{}, err
	}
	slice, name, err := h.SystemdScope(strings.TrimSpace(string(cellSlice)))
	return confine.Scope{Slice: slice, Name: name}, err
}

// checkTasksWillBeConfined fails where confinement is required and the job could start tasks
// on other hosts that no hook sees.
func (h *hook) checkTasksWillBeConfined() error {
	job := spool.Task{Dir: h.Spool.JobDir(h.Job)}
	if h.jobs.Confine != config.ConfineOrRefuse || h.OtherHosts() == nil || job.Wrapped() {
		return nil
	}
	return hint.Errorf("an administrator can install the task wrapper with gpusensor setup",
		"confinement is required, but this job's tasks on other hosts would not be confined")
}
