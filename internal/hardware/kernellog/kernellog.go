// Package kernellog finds NVIDIA's XID messages in the kernel's log. Some XIDs, among them
// 79, 119 and 120, are reported nowhere else by most drivers.
package kernellog

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver/caps"

	"golang.org/x/sys/unix"
)

// XID is one message.
type XID struct {
	// Sequence numbers the log's records since boot.
	Sequence uint64
	// BusID is the card's, as in 0000:3b:00.0.
	BusID string
	Code  int
	// Part is the MIG instance that the message names, if any.
	Part caps.Part
}

// Reader reads /dev/kmsg without ever waiting.
type Reader struct {
	fd     int
	buffer []byte
	// End is the sequence number of the last record that was read.
	End uint64
}

// Open starts at the oldest record that the kernel has kept. The Reader must be closed.
func Open() (*Reader, error) {
	// An os.File would wait for the next record.
	fd, err := unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &Reader{fd: fd, buffer: make([]byte, 16<<10)}, nil
}

// Close closes the log.
func (r *Reader) Close() { _ = unix.Close(r.fd) }

// maxRecords ends a Read even while the kernel logs faster than it is read.
const maxRecords = 200_000

// Read returns the XIDs that were logged since the last call.
func (r *Reader) Read() (found []XID) {
	for range maxRecords {
		length, err := unix.Read(r.fd, r.buffer)
		if errors.Is(err, unix.EPIPE) {
			continue // the kernel has overwritten some records
		} else if length <= 0 {
			break
		}
		for line := range bytes.Lines(r.buffer[:length]) {
			if sequence, message, ok := parseRecord(line); ok {
				r.End = sequence
				found = appendXID(found, sequence, message)
			}
		}
	}
	return found
}

// parseRecord reads "priority,sequence,time,flags;message".
func parseRecord(line []byte) (sequence uint64, message []byte, ok bool) {
	header, message, _ := bytes.Cut(line, []byte(";"))
	_, header, _ = bytes.Cut(header, []byte(","))
	digits, _, _ := bytes.Cut(header, []byte(","))
	sequence, err := strconv.ParseUint(string(digits), 10, 64)
	return sequence, message, err == nil
}

// xidPrefix counts only at the start of a message: further in, it could be text from a user.
const xidPrefix = "NVRM: Xid "

var xidMessage = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^` + xidPrefix + `\((?:PCI:)?([[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2})` +
		`(?: GPU-I:(\d{1,3})(?: GPU-CI:(\d{1,3}))?)?[^)]*\): ([1-9]\d{0,3})\b`)
})

func appendXID(found []XID, sequence uint64, message []byte) []XID {
	if !bytes.HasPrefix(message, []byte(xidPrefix)) {
		return found
	}
	parts := xidMessage().FindSubmatch(message)
	if parts == nil {
		return found
	}
	number := func(digits []byte) gpu.Reading[int] {
		n, err := strconv.Atoi(string(digits))
		return gpu.Reading[int]{Value: n, Known: err == nil}
	}
	return append(found, XID{
		Sequence: sequence, BusID: strings.ToLower(string(parts[1])) + ".0", Code: number(parts[4]).Value,
		Part: caps.Part{GPUInstance: number(parts[2]), ComputeInstance: number(parts[3])},
	})
}
