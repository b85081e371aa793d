package spool

import (
	"io"
	"os"
	"regexp"
)

// messagesFile is execd's log.
const messagesFile = "messages"

// MessagesLength returns the size of execd's log.
func (d Dir) MessagesLength() int64 {
	info, err := os.Stat(d.Path(messagesFile))
	if err != nil {
		return 0
	}
	return info.Size()
}

// Disowned returns the jobs that execd has logged as unknown to it, from an offset in its log on.
// Each has the offset of its last such line.
func (d Dir) Disowned(from int64) map[JobID]int64 {
	const most = 4 << 20
	file, err := os.Open(d.Path(messagesFile))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	from = max(from, d.MessagesLength()-most)
	log, _ := io.ReadAll(io.NewSectionReader(file, from, most))
	jobs := map[JobID]int64{}
	for _, at := range regexp.MustCompile(`ja-task "(\d+\.\d+)" is unknown - reporting`).FindAllSubmatchIndex(log, -1) {
		if id, ok := ParseJobID(string(log[at[2]:at[3]])); ok {
			jobs[id] = from + int64(at[0])
		}
	}
	return jobs
}
