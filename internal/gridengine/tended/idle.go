package tended

import "time"

// IdleJobs are the running jobs whose cards are idle or have been, by JOB.TASK.
type IdleJobs map[string]IdleJob

// IdleJobs returns its file.
func (d Dir) IdleJobs() File[IdleJobs] { return File[IdleJobs]{d, "idle"} }

// IdleJob is what tend knows of one, and what the sensor on its master host is to do.
type IdleJob struct {
	// Started tells one run of the job from the next.
	Started time.Time `json:"started"`
	Owner   string    `json:"owner"`
	Host    string    `json:"host"`
	Address string    `json:"address,omitempty"`
	// Seen is when tend last looked, and Reports what each of its hosts said then.
	Seen    time.Time             `json:"seen"`
	Reports map[string]IdleReport `json:"reports,omitempty"`
	// NotBefore is the last time that it was suspended, or may have been. Until then it could not work.
	NotBefore time.Time `json:"not_before,omitzero"`

	// Warning is for its output. WarnedAt is when that was made, and Mailed says that the mailer took it.
	Warning  string    `json:"warning,omitempty"`
	WarnedAt time.Time `json:"warned_at,omitzero"`
	Mailed   bool      `json:"mailed,omitempty"`
	// EndAfter is the time that the warning has named; 0 for none.
	EndAfter time.Duration `json:"end_after,omitempty"`

	// End is nil unless tend has decided to end it.
	End *Ending `json:"end,omitempty"`
}

// IsOf reports whether it is about the run that began on its host at that time, and not about one before a requeue.
func (j IdleJob) IsOf(began time.Time) bool { return j.WarnedAt.After(began) }

// IdleReport is for how long a host says that a job has done nothing there. qmaster keeps the last
// values of a sensor that has stopped, so they count only if they Grew of late.
type IdleReport struct {
	Idle time.Duration `json:"idle"`
	Grew time.Time     `json:"grew,omitzero"`
}

// Ending is the decision to end a job.
type Ending struct {
	// Reason is a clause.
	Reason string `json:"reason"`
	// Until is when the sensor must no longer begin. Each run of tend renews that while the reason holds.
	// It is zero for an end that is only reported.
	Until time.Time `json:"until,omitzero"`
	// Notice is the time from the signal to the end.
	Notice time.Duration `json:"notice"`
}
