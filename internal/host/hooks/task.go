package hooks

import (
	"fmt"

	"gpusensor/internal/hint"
)

// acquireForTask is the prolog's work for a task of a parallel job. It returns nil also for a
// task that may start in order to print its refusal.
func (h *hook) acquireForTask() error {
	err := h.acquire()
	if err == nil {
		return nil
	}
	h.deadline = h.deadline.Add(refuseTime)
	refusal := fmt.Errorf("a task of job %s on %s is refused: %w", h.Job, h.host.Name(), err)
	if !h.tellClient(refusal) {
		return err
	}
	h.host.Log(hint.Line(refusal))
	return nil
}
