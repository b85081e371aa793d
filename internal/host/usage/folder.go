package usage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/wait"
)

// Folder is the directory in which all hosts' records meet. Each host writes only in a directory
// of its own name, since appending from two hosts is not safe on NFS.
type Folder string

// DefaultFolder returns the Folder that setup chooses.
func DefaultFolder(commonDir string) Folder {
	return Folder(filepath.Join(commonDir, "gpusensor.usage"))
}

// jobsPerFile is how many job numbers share a file. All copies of a record are in the same one,
// and one job is found without reading the others.
const jobsPerFile = 100_000

func recordsName(job int) string { return fmt.Sprintf("jobs-%d.jsonl", job-job%jobsPerFile) }

// Summary is what a host says beside its records.
type Summary struct {
	// Written is when it last copied records.
	Written time.Time `json:"written"`
	// NoLog says that its configuration turns the records off.
	NoLog bool `json:"no_log,omitempty"`
	// Pending are the records that were not in its log: those of running jobs, and any that wait.
	Pending []Record `json:"pending,omitempty"`
	// Copied says how far each of its logs has been copied.
	Copied []progress `json:"copied,omitempty"`
}

func (f Folder) hostFile(host, name string) string { return filepath.Join(string(f), host, name) }

const summaryName = "summary.json"

// Summary returns a host's summary, and whether it has written one.
func (f Folder) Summary(host string) (Summary, bool, error) {
	return file.ReadState[Summary](f.hostFile(host, summaryName))
}

// LacksSummary reports whether the host is sure to have none.
func (f Folder) LacksSummary(host string) bool {
	_, err := os.Stat(f.hostFile(host, summaryName))
	return errors.Is(err, fs.ErrNotExist)
}

// Hosts lists the hosts that have a directory.
func (f Folder) Hosts() (hosts []string, err error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != "lost+found" && entry.Name()[0] != '.' {
			hosts = append(hosts, entry.Name())
		}
	}
	return hosts, err
}

// Read passes each of a host's records to the scan once, and returns the host's summary. It may
// leave out records that ended before since. With an error, it has read what it could.
func (f Folder) Read(host string, scan Scan, since time.Time) (Summary, error) {
	// The summary is read first, as it is written last: a job that ends meanwhile is in one or both.
	summary, _, failure := f.Summary(host)
	pending := map[uint64]bool{}
	for _, r := range summary.Pending {
		pending[r.Identity()] = true
	}
	entries, err := os.ReadDir(f.hostFile(host, ""))
	failure = errors.Join(failure, err)
	var seen Seen
	once := scan
	once.Each = func(r Record) error {
		if !seen.First(&r) {
			return nil
		}
		if len(pending) > 0 {
			delete(pending, r.Identity())
		}
		return scan.Each(r)
	}
	previous := ""
	for _, entry := range entries {
		jobs, holdsRecords := jobsOf(entry.Name())
		if !holdsRecords || scan.Job != 0 && jobs != recordsName(scan.Job) || writtenBefore(entry, since) {
			continue
		}
		if jobs != previous { // a file and its compressed copy are neighbours
			seen.Clear()
			previous = jobs
		}
		failure = errors.Join(failure, once.File(f.hostFile(host, entry.Name())))
	}
	for _, r := range summary.Pending {
		if pending[r.Identity()] && (scan.Job == 0 || r.Job == scan.Job) && r.IsSound() {
			delete(pending, r.Identity())
			failure = errors.Join(failure, scan.Each(r))
		}
	}
	return summary, failure
}

// jobsOf returns the name of a file of records without what compressing it has added.
func jobsOf(name string) (plain string, holdsRecords bool) {
	stem, _, found := strings.Cut(name, ".jsonl")
	return stem + ".jsonl", found && strings.HasPrefix(stem, "jobs-")
}

// HasRecords reports whether any host has copied a record, or it cannot be told.
func (f Folder) HasRecords() bool {
	hosts, err := f.Hosts()
	return err != nil || slices.ContainsFunc(hosts, func(host string) bool {
		entries, err := os.ReadDir(f.hostFile(host, ""))
		holdsRecords := func(entry fs.DirEntry) bool { return !strings.Contains(entry.Name(), summaryName) }
		return err != nil || slices.ContainsFunc(entries, holdsRecords)
	})
}

// Check fails if the Folder cannot be listed, or not within the timeout, as on a file server that hangs.
func (f Folder) Check(timeout time.Duration) error {
	err, inTime := wait.For(timeout, func() error { _, err := f.Hosts(); return err })
	if !inTime {
		return fmt.Errorf("%s does not answer within %v", f, timeout)
	}
	return err
}

// writtenBefore allows a day for the file server's clock.
func writtenBefore(entry fs.DirEntry, since time.Time) bool {
	if since.IsZero() {
		return false
	}
	info, err := entry.Info()
	return err == nil && info.ModTime().Before(since.Add(-24*time.Hour))
}

// Range is the files in which a host keeps the records of some job numbers.
type Range struct {
	// Name is that of the plain file, which only grows, and Size is 0 where there is none.
	Name string
	Size int64
	// Packed are the names of its compressed copies, and PackedSize is theirs together.
	Packed     []string
	PackedSize int64
	// IsOld says that none has been written since the time that was asked about.
	IsOld bool
}

// Ranges lists a host's.
func (f Folder) Ranges(host string, since time.Time) (ranges []Range, err error) {
	entries, err := os.ReadDir(f.hostFile(host, ""))
	for _, entry := range entries {
		name, holdsRecords := jobsOf(entry.Name())
		if !holdsRecords {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		if ranges == nil || ranges[len(ranges)-1].Name != name {
			ranges = append(ranges, Range{Name: name, IsOld: true})
		}
		r := &ranges[len(ranges)-1]
		if r.IsOld = r.IsOld && writtenBefore(entry, since); entry.Name() == name {
			r.Size = info.Size()
		} else {
			r.Packed, r.PackedSize = append(r.Packed, entry.Name()), r.PackedSize+info.Size()
		}
	}
	return ranges, err
}

// ReadPacked scans the compressed files of a host's range.
func (f Folder) ReadPacked(host string, r Range, scan Scan) (failure error) {
	for _, name := range r.Packed {
		failure = errors.Join(failure, scan.File(f.hostFile(host, name)))
	}
	return failure
}

// ReadPlain scans the whole lines between two offsets of a range's plain file, and returns where the last one ends.
func (f Folder) ReadPlain(host string, r Range, from, to int64, scan Scan) (end int64, err error) {
	if from >= to {
		return from, nil
	}
	records, err := os.Open(f.hostFile(host, r.Name))
	if err != nil {
		return from, err
	}
	defer func() { _ = records.Close() }()
	tail := make([]byte, min(to-from, maxLine)) // the host may be in the middle of a line
	if _, err := records.ReadAt(tail, to-int64(len(tail))); err != nil {
		return from, err
	}
	end = to - int64(len(tail)) + int64(bytes.LastIndexByte(tail, '\n')+1)
	return end, scan.read(io.NewSectionReader(records, from, end-from), records.Name())
}
