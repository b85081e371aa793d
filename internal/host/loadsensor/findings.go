package loadsensor

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/wait"
)

// Examiner returns doctor's findings on the host. It may hang, and is never called twice at once.
type Examiner func(state.Host, gpu.Snapshot) []attribute.Finding

// reportsPerExamination holds while nothing changes that a report shows.
const reportsPerExamination = 10

// examination has doctor's findings for the report, so that the head node can show them.
type examination struct {
	wait.Background
	pace
	examine Examiner
	values  atomic.Pointer[[]attribute.Text]
	// cause is what the report said when the last one began, and overdue counts the reports since then
	// that have found it running.
	cause   symptoms
	overdue int
}

// symptoms are the parts of a report with which the findings change.
type symptoms struct {
	fault                gpu.Fault
	confinement, reasons string
	unusable, unconfined int
	observed             attribute.Observed
	config               *config.Config
}

func (s *Sensor) symptomsOf(report *attribute.Report) symptoms {
	var reasons strings.Builder
	for i, use := range report.Uses {
		if use.Reason != "" || use.Slow != "" {
			fmt.Fprint(&reasons, i, use.Reason, use.Slow)
		}
	}
	return symptoms{
		report.Snapshot.Fault, report.Confinement, reasons.String(), report.Unusable, report.Unconfined,
		report.Observed, s.takenConfig,
	}
}

// findings takes the snapshot as the driver gave it. It returns those of an earlier report rather than wait.
func (s *Sensor) findings(report *attribute.Report, snapshot gpu.Snapshot) []attribute.Text {
	e, host := &s.examination, s.keeper.host
	if e.examine == nil || !s.keeper.underExecd {
		return nil
	}
	if e.Running() {
		e.overdue++
	} else if now := s.symptomsOf(report); e.isDue(reportsPerExamination) || now != e.cause {
		e.cause, e.overdue = now, 0
		e.Start(50*time.Millisecond, func() {
			e.values.Store(new(attribute.FindingsValues(e.examine(host, snapshot))))
		})
	}
	if e.Running() && e.overdue >= reportsPerExamination {
		return attribute.FindingsValues([]attribute.Finding{attribute.ExaminationHangs})
	} else if values := e.values.Load(); values != nil {
		return *values
	}
	return nil
}
