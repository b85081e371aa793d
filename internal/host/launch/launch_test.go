package launch

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gpusensor/internal/gridengine/cell"
)

func want[T comparable](t *testing.T, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("got  %v\nwant %v", got, wanted)
	}
}

func TestVariablesOnHostsWithDifferentCards(t *testing.T) {
	want(t, strings.Join(places([]int{3, 1, 2}, false, "a", 20001)[2].variables(1, false), " "),
		"RANK=5 LOCAL_RANK=1 WORLD_SIZE=6 LOCAL_WORLD_SIZE=2 NODE_RANK=2 GROUP_RANK=2 GROUP_WORLD_SIZE=3 MASTER_ADDR=a MASTER_PORT=20001")
	want(t, strings.Join(places([]int{3, 4}, true, "a", 20001)[1].variables(0, true), " "),
		"RANK=1 LOCAL_RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=1 NODE_RANK=1 GROUP_RANK=1 GROUP_WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=20001 "+
			"PET_NODE_RANK=1 PET_NNODES=2 PET_MASTER_ADDR=a PET_MASTER_PORT=20001 PET_NPROC_PER_NODE=4")
}

func TestSpareCardsAreLeftOut(t *testing.T) {
	for env, wanted := range map[string]string{
		"PE=per_host.8 SGE_GPU_TOTAL=10": "[4 3 3]",
		"PE=per_host.8 SGE_GPU_TOTAL=12": "[4 4 4]",
		"PE=per_host.8":                  "[4 4 4]",
		"PE=per_host.8 SGE_GPU_TOTAL=16": "[4 4 4]",
		"PE=per_host.8 SGE_GPU_TOTAL=9":  "[4 4 4]",
		"PE=mpi SGE_GPU_TOTAL=10":        "[4 4 4]",
	} {
		want(t, env+fmt.Sprint(withoutSpare([]int{4, 4, 4}, strings.Fields(env))), env+wanted)
	}
}

func TestAPortIsNeitherClaimedNorInUse(t *testing.T) {
	first, claim, err := claimPort()
	want(t, err, nil)
	second, other, err := claimPortFrom(first - firstPort)
	want(t, err, nil)
	want(t, second != first, true)
	listener, err := net.Listen("tcp", fmt.Sprint(":", first)) // as rank 0 does
	want(t, err, nil)
	want(t, claim.Close(), nil)
	third, last, err := claimPortFrom(first - firstPort)
	want(t, err, nil)
	want(t, third != first && third != second, true)
	_, _, _ = listener.Close(), other.Close(), last.Close()
}

type writes []string

func (w *writes) Write(output []byte) (int, error) {
	*w = append(*w, string(output))
	return len(output), nil
}

func TestOnlyWholeLinesAreWritten(t *testing.T) {
	var got writes
	l := &lines{to: &got, shared: new(sharedOutput), label: "3: ", longest: 5}
	for _, piece := range []string{"a", "b\n\nc", "\r", "\n\r1%\r2%", "\n12345\n1234567", "\xff"} {
		_, _ = l.Write([]byte(piece))
	}
	l.flush()
	want(t, strings.Join(got, "|"), "3: ab\n3: \n|3: c\n|3: 1%\n|3: 2%\n3: 12345\n3: 12345\n|3: 67\xff\n")
}

func TestTheJobsOwnCommandRunsAsItsSubmitterWould(t *testing.T) {
	job := cell.Env{"HOME=/home/a", "SGE_O_WORKDIR=/work", "SGE_O_PATH=/venv/bin:/usr/bin", "PATH=/own:/usr/local/bin:/bin"}
	for _, c := range [][4]string{
		{"/usr/bin/gpusensor", "/home/a", "/work", "/own:/venv/bin:/usr/bin:/usr/local/bin:/bin"},
		{"gpusensor", "/given", "/given", "/own:/venv/bin:/usr/bin:/usr/local/bin:/bin"},
		{"/spool/job_scripts/7", "/home/a", "/home/a", "/own:/usr/local/bin:/bin"},
	} {
		dir, env := submitters(c[1], append(slices.Clip(job), "JOB_SCRIPT="+c[0]))
		want(t, dir, c[2])
		want(t, env.Get("PATH"), c[3])
	}
}

func TestRanksGetTheLeadersEnvironmentButTheirOwnHost(t *testing.T) {
	env := onHost(
		cell.Env{"VIRTUAL_ENV=/venv", "HOSTNAME=a", "PE_HOSTFILE=/hosts", "TMPDIR=/gone", "TMP=/", "PYTHONUNBUFFERED=0"},
		cell.Env{"HOSTNAME=b", "TMPDIR=/own", "TMP=/own", "OTHER=1"})
	for name, value := range map[string]string{
		"VIRTUAL_ENV": "/venv", "HOSTNAME": "b", "PE_HOSTFILE": "", "TMPDIR": "/own",
		"TMP": "/", "OTHER": "", "PYTHONUNBUFFERED": "0",
	} {
		want(t, name+"="+env.Get(name), name+"="+value)
	}
}

func TestTheSoftLimitIsAnnouncedInTime(t *testing.T) {
	want(t, noticeTime(time.Hour), 59*time.Minute)
	want(t, noticeTime(time.Minute), 30*time.Second)
}

func TestASlowReaderIsAwaitedWhileTheLeaderIsThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		orders, writing := make(chan order), new(sharedOutput)
		waited := func(output *sharedOutput) time.Duration {
			start, written := time.Now(), time.After(time.Hour)
			awaitReader(func() {
				select {
				case <-written:
				case <-t.Context().Done():
				}
			}, output, orders)
			return time.Since(start)
		}
		writing.Lock()
		want(t, waited(writing), time.Hour)
		want(t, waited(new(sharedOutput)), exitTimeout)
		close(orders)
		want(t, waited(writing), exitTimeout)
	})
}
