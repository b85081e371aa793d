package usage

import (
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpusensor/internal/testing/testcell"
)

func must(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func recordOf(host string, job int) Record {
	return Record{
		Version: formatVersion, Host: host, Job: job, Task: 1, User: "alice", GPUs: []GPU{{}},
		Start: time.Unix(1e9, 0).UTC(),
	}
}

// copyingHost has a log and a folder.
type copyingHost struct {
	t interface{ Fatal(...any) }
	Copy
	log string
}

func newCopyingHost(t interface{ Fatal(...any) }, dir string) *copyingHost {
	h := &copyingHost{t: t, log: filepath.Join(dir, "log", "usage.jsonl")}
	h.Copy = Copy{
		Folder: Folder(filepath.Join(dir, "folder")), Host: "node01", Logs: []string{h.log},
		Damaged: func(error) {},
	}
	must(t, os.MkdirAll(string(h.Folder), 0o755))
	return h
}

func (h *copyingHost) jobs() (jobs []int) {
	_, err := h.Folder.Read(h.Host, Scan{Damaged: func(err error) { h.t.Fatal(err) }, Each: func(r Record) error {
		jobs = append(jobs, r.Job)
		return nil
	}}, time.Time{})
	must(h.t, err)
	slices.Sort(jobs)
	return jobs
}

func (h *copyingHost) compress(path string) {
	content, err := os.ReadFile(path)
	must(h.t, err)
	out, err := os.Create(path + ".gz")
	must(h.t, err)
	zipper := gzip.NewWriter(out)
	_, err = zipper.Write(content)
	must(h.t, errors.Join(err, zipper.Close(), out.Close()))
}

func TestEachRecordArrivesOnceWhateverHappens(t *testing.T) {
	if testing.Short() {
		t.Skip("syncs thousands of files")
	}
	rapid.Check(t, func(rt *rapid.T) {
		h := newCopyingHost(rt, t.TempDir())
		var want []int
		rotations, others := 0, 0
		away := string(h.Folder) + ".away"
		rt.Repeat(map[string]func(*rapid.T){
			"a job ends": func(*rapid.T) {
				want = append(want, 1+len(want)*jobsPerFile/3)
				must(rt, recordOf("node01", want[len(want)-1]).Append(h.log))
			},
			"another host shares the log": func(*rapid.T) {
				others++ // no two records are the same, which is how a log is known again
				must(rt, recordOf("node02", others).Append(h.log))
			},
			"the log is rotated": func(*rapid.T) {
				rotations++
				rotated := h.log + "." + strconv.Itoa(rotations)
				if os.Rename(h.log, rotated) == nil && rapid.Bool().Draw(rt, "compressed") {
					if h.compress(rotated); rapid.Bool().Draw(rt, "original removed") {
						must(rt, os.Remove(rotated))
					}
				}
			},
			"a turn": func(*rapid.T) { must(rt, h.Run()) },
			"a turn without the folder": func(*rapid.T) {
				must(rt, os.Rename(string(h.Folder), away))
				if h.Run() == nil {
					rt.Fatal("no error")
				}
				must(rt, os.Rename(away, string(h.Folder)))
			},
			"the summary is lost":   func(*rapid.T) { _ = os.Remove(h.Folder.hostFile(h.Host, summaryName)) },
			"the folder is emptied": func(*rapid.T) { must(rt, os.RemoveAll(h.Folder.hostFile(h.Host, ""))) },
		})
		must(rt, h.Run())
		if got := h.jobs(); !slices.Equal(got, want) {
			rt.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestNothingIsCopiedTwiceWithoutNeed(t *testing.T) {
	h := newCopyingHost(t, t.TempDir())
	must(t, recordOf("node01", 1).Append(h.log))
	must(t, h.Run())
	must(t, recordOf("node01", 2).Append(h.log))
	must(t, os.Rename(h.log, h.log+".1"))
	h.compress(h.log + ".1")
	must(t, h.Run())
	must(t, h.Run())
	// Where the summary cannot be written, nothing is added that a later turn would add again.
	summary := h.Folder.hostFile(h.Host, summaryName)
	must(t, errors.Join(os.Remove(summary), os.Mkdir(summary, 0o755)))
	if h.Run() == nil {
		t.Error("no error")
	}
	copied, err := os.ReadFile(h.Folder.hostFile(h.Host, "jobs-0.jsonl"))
	want := string(recordOf("node01", 1).line()) + string(recordOf("node01", 2).line())
	if err != nil || string(copied) != want {
		t.Errorf("got %s, %v", copied, err)
	}
}

func TestRunningJobCountsUntilItsRecordArrives(t *testing.T) {
	h := newCopyingHost(t, t.TempDir())
	h.Pending = []Record{recordOf("node01", 1), recordOf("node01", 2)}
	h.Pending[0].Running = true
	must(t, recordOf("node01", 1).Append(h.log))
	must(t, h.Run())
	if got := h.jobs(); !slices.Equal(got, []int{1, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestLinkInPlaceOfTheHostsDirectoryIsRefused(t *testing.T) {
	h, elsewhere := newCopyingHost(t, t.TempDir()), t.TempDir()
	must(t, os.Symlink(elsewhere, h.Folder.hostFile(h.Host, "")))
	err := h.Run()
	if written, _ := os.ReadDir(elsewhere); err == nil || len(written) > 0 {
		t.Errorf("wrote %v, %v", written, err)
	}
}

func TestUsersLinkInPlaceOfTheFolderGetsNoMoreThanTheUsersRights(t *testing.T) {
	testcell.Require(t, os.Geteuid() == 0, "needs root, to own a link as another user")
	dir := t.TempDir()
	must(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755)))
	h, link := newCopyingHost(t, dir), filepath.Join(dir, "link")
	must(t, errors.Join(os.Symlink(string(h.Folder), link), os.Lchown(link, 1234, 1234)))
	h.Folder = Folder(link)
	if err := h.Run(); !errors.Is(err, os.ErrPermission) {
		t.Errorf("through a user's link: %v", err)
	}
	must(t, os.Lchown(link, 0, 0))
	must(t, h.Run())
}
