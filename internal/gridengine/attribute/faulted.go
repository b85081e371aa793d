package attribute

import (
	"strconv"
	"strings"
	"time"
)

// FaultedJobs is how a host tells the master hosts of parallel jobs that a card has failed under them.
type FaultedJobs struct {
	// At is when the cards were about to be read; zero on a host without such jobs.
	At   time.Time
	Jobs []string
}

func (f FaultedJobs) value() value {
	parts := append([]string{strconv.FormatInt(f.At.UnixMilli(), 10)}, f.Jobs...)
	return textValue(strings.Join(parts, "/")).when(!f.At.IsZero())
}

// ParseFaultedJobs reads the value of TaskFaults. It returns the zero FaultedJobs for any other text.
func ParseFaultedJobs(text string) FaultedJobs {
	parts := strings.Split(text, "/")
	milliseconds, err := strconv.ParseInt(parts[0], 10, 64)
	if err != nil {
		return FaultedJobs{}
	}
	return FaultedJobs{time.UnixMilli(milliseconds), parts[1:]}
}
