package usage

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/sys/file"
)

// progress is how far one log has been copied. It is kept in the Folder, so a new or emptied
// Folder gets all that the logs still have.
type progress struct {
	// File has the log's path, size and time: one that has not changed is not opened.
	File string `json:"file"`
	// FirstLine and LastLine are hashes, by which a log is known after it was renamed or compressed.
	FirstLine uint64 `json:"first_line"`
	LastLine  uint64 `json:"last_line"`
	// Bytes counts from the start of the decompressed log to the end of the last line that was
	// copied, and LastLength is that line's part of them.
	Bytes      int64 `json:"bytes"`
	LastLength int   `json:"last_length"`
}

// Copy is one host's turn at bringing a Folder up to date.
type Copy struct {
	Folder Folder
	Host   string
	// Logs are the host's logs, without their rotations.
	Logs []string
	// NoLog and Pending are for the Summary. Pending must have been read before Run is called.
	NoLog   bool
	Pending []Record
	// Damaged is told once of what cannot be copied, because it is no record.
	Damaged func(error)

	// batch has the lines that are yet to be appended to the file called batchName.
	batch     []byte
	batchName string
	// earlier is the Summary of the last turn, and tried says that this turn has written it again.
	earlier Summary
	tried   bool
}

// Run copies what the Folder lacks, as the Folder's owner. It may hang. After a failure it can
// be run again: a record may then be in the Folder twice, but none is lost. It does not create
// the Folder, which is missing on a host that does not share it.
func (c Copy) Run() error {
	err := c.asOwner(func() error {
		dir := c.Folder.hostFile(c.Host, "")
		if err := os.Mkdir(dir, 0o755); err == nil {
			return os.Chmod(dir, 0o755)
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if info, err := os.Lstat(dir); err != nil {
			return err
		} else if !info.IsDir() { // nor would a report look behind a link
			return fmt.Errorf("%s is a link or a file, and must be a directory", dir)
		}
		c.earlier, _, _ = c.Folder.Summary(c.Host) // without it, all is copied again
		return nil
	})
	if err != nil {
		return err
	}
	summary := Summary{Written: time.Now().UTC().Truncate(time.Second), NoLog: c.NoLog, Pending: c.Pending}
	var failure error
	for _, log := range c.Logs {
		paths, err := Logs(log)
		failure = errors.Join(failure, err)
		for _, path := range paths {
			done, err := c.copyLog(path, slices.Concat(c.earlier.Copied, summary.Copied))
			if failure = errors.Join(failure, err); done.File != "" || done.Bytes > 0 {
				summary.Copied = append(summary.Copied, done)
			}
		}
	}
	if failure != nil {
		// What was copied is noted, so that each try does not add it again.
		summary.Written, summary.Pending = c.earlier.Written, c.earlier.Pending
		for _, p := range c.earlier.Copied {
			reaches := func(now progress) bool { return now.FirstLine == p.FirstLine && now.Bytes >= p.Bytes }
			if !slices.ContainsFunc(summary.Copied, reaches) {
				summary.Copied = append(summary.Copied, p)
			}
		}
	}
	write := func() error { return file.WriteState(c.Folder.hostFile(c.Host, summaryName), summary) }
	return errors.Join(failure, c.asOwner(write))
}

func (c *Copy) asOwner(write func() error) error { return file.AsMakerOf(string(c.Folder), write) }

// copyLog copies the rest of one file. With an error, it returns how far it got.
func (c *Copy) copyLog(path string, known []progress) (done progress, err error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return done, err
	}
	stamp := fmt.Sprint(path, " ", info.Size(), " ", info.ModTime().UnixNano())
	if i := slices.IndexFunc(known, func(p progress) bool { return p.File == stamp }); i >= 0 {
		return known[i], nil
	}
	log, err := os.Open(path)
	if err != nil {
		return done, err
	}
	defer func() { _ = log.Close() }()
	lines, done, readError := resume(log, known)
	if readError == nil {
		if readError, err = c.copyLines(lines, path, &done); err != nil {
			return done, err
		}
	}
	if _, diskFailed := errors.AsType[*fs.PathError](readError); diskFailed {
		return done, readError
	} else if !errors.Is(readError, io.EOF) {
		c.Damaged(fmt.Errorf("%s: %w", path, readError))
	}
	done.File = stamp
	return done, nil
}

func hashOf(line []byte) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(line)
	return hash.Sum64()
}

// linesFrom returns the lines of a log from an offset in its decompressed content.
func linesFrom(log *os.File, offset int64) (*bufio.Reader, error) {
	if _, err := log.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	content, err := contentOf(log)
	if err != nil {
		return nil, err
	}
	if content == io.Reader(log) {
		_, err = log.Seek(offset, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, content, offset)
	}
	return bufio.NewReaderSize(content, maxLine), err
}

// resume returns the lines of a log from where its copying stopped, under whatever name.
func resume(log *os.File, known []progress) (lines *bufio.Reader, done progress, err error) {
	if lines, err = linesFrom(log, 0); err != nil {
		return nil, done, err
	}
	first, _ := lines.ReadSlice('\n') // an error shows again below
	done.FirstLine = hashOf(first)
	slices.SortFunc(known, func(a, b progress) int { return cmp.Compare(b.Bytes, a.Bytes) })
	for _, p := range known {
		if p.FirstLine != done.FirstLine {
			continue
		}
		if lines, err = linesFrom(log, p.Bytes-int64(p.LastLength)); err == nil {
			if last, _ := lines.ReadSlice('\n'); hashOf(last) == p.LastLine {
				p.File = ""
				return lines, p, nil
			}
		}
	}
	lines, err = linesFrom(log, 0)
	return lines, done, err
}

// copyLines copies the host's own records, since several hosts may write to one log. A last line
// without its end is left for the next turn.
func (c *Copy) copyLines(lines *bufio.Reader, path string, done *progress) (readError, writeError error) {
	const maxBatch = 128 << 10
	var record Record
	var json decoder
	read, damaged := *done, 0
	flush := func() (err error) {
		if err = c.flush(); err == nil {
			*done = read
		}
		return err
	}
	for {
		line, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			if damaged > 0 {
				c.Damaged(fmt.Errorf("%s has lines that are no usage records: %d", path, damaged))
			}
			return err, flush()
		}
		if err != nil || json.parse(line, &record) != nil {
			damaged++
		} else if strings.EqualFold(record.Host, c.Host) {
			if name := recordsName(record.Job); name != c.batchName || len(c.batch) > maxBatch {
				if err := flush(); err != nil {
					return nil, err
				}
				c.batchName = name
			}
			c.batch = append(c.batch, line...)
		}
		read.Bytes, read.LastLength, read.LastLine = read.Bytes+int64(len(line)), len(line), hashOf(line)
	}
}

// flush appends the batch, or none of it.
func (c *Copy) flush() error {
	lines := c.batch
	if c.batch = c.batch[:0]; len(lines) == 0 {
		return nil
	}
	return c.asOwner(func() error {
		// Where progress cannot be noted, each turn would add the same lines again.
		if !c.tried {
			if err := file.WriteState(c.Folder.hostFile(c.Host, summaryName), c.earlier); err != nil {
				return err
			}
			c.tried = true
		}
		records, size, err := openForLines(c.Folder.hostFile(c.Host, c.batchName))
		if err != nil {
			return err
		}
		if size == 0 {
			_ = records.Chmod(0o644) // whatever the umask, where the file system has modes
		}
		if _, err = records.Write(lines); err == nil {
			err = records.Sync() // NFS tells of a full disk only now
		}
		if err != nil {
			_ = records.Truncate(size)
		}
		return errors.Join(err, records.Close())
	})
}
