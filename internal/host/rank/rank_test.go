package rank

import (
	"fmt"
	"strings"
	"testing"
)

func TestLaunchers(t *testing.T) {
	for environment, want := range map[string]string{
		"":                "0/1 false",
		"SLURM_LOCALID=0": "0/1 false",
		"OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=4 SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1": "2/4 false",
		"MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2":                                 "1/2 false",
		"LOCAL_RANK=3 LOCAL_WORLD_SIZE=8 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1": "3/8 true",
		"SLURM_LOCALID=1 SLURM_NODEID=2 SLURM_STEP_TASKS_PER_NODE=2(x3),5":    "1/2 false",
		"SLURM_LOCALID=4 SLURM_NODEID=3 SLURM_STEP_TASKS_PER_NODE=2(x3),5":    "4/5 false",
		"SLURM_LOCALID=0 SLURM_NODEID=4 SLURM_STEP_TASKS_PER_NODE=2(x3),5":    "error",
		"LOCAL_RANK=2 LOCAL_WORLD_SIZE=2":                                     "error",
		"LOCAL_RANK=x LOCAL_WORLD_SIZE=2":                                     "error",
	} {
		got := "error"
		if r, err := From(strings.Fields(environment)); err == nil {
			got = fmt.Sprintf("%d/%d %v", r.Index, r.Count, r.Torchrun)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", environment, got, want)
		}
	}
}

func TestShares(t *testing.T) {
	gpus := []GPU{{NUMANode: 0}, {NUMANode: 1}, {NUMANode: 2}, {NUMANode: 3}}
	for i, c := range []struct {
		shares [][]GPU
		want   string
	}{
		{Split(gpus, 2), "[[0 1] [2 3]]"}, {Split(gpus, 3), "[[0] [1] [2 3]]"}, {Split(nil, 2), "[[] []]"},
		{Split(gpus, 8), "[[0] [0] [1] [1] [2] [2] [3] [3]]"},
		{PickedByRank(gpus, 1), "[[0 1 2 3]]"}, {PickedByRank(gpus, 2), "[[0] [1]]"}, {PickedByRank(nil, 2), "[[] []]"},
		{PickedByRank(gpus, 6), "[[0] [1] [2] [3] [0] [1]]"},
	} {
		if got := fmt.Sprint(Nodes(c.shares)); got != c.want {
			t.Errorf("case %d: got %s, want %s", i, got, c.want)
		}
	}
}

func TestVirtualLocalRank(t *testing.T) {
	for name, c := range map[string]struct{ ranks, own, ofLauncher, want string }{
		"first worker":              {"LOCAL_RANK=0 RANK=0", "6", "6,4", "0 of 6,4, dealt"},
		"second worker":             {"LOCAL_RANK=0 RANK=1", "4", "6,4", "1 of 6,4, dealt"},
		"launcher without a list":   {"LOCAL_RANK=0 RANK=1", "1", unset, "1 of , dealt"},
		"after a host with three":   {"LOCAL_RANK=0 RANK=3", "GPU-a", "GPU-a,GPU-b", "0 of GPU-a,GPU-b, dealt"},
		"launcher out of sight":     {"LOCAL_RANK=0 RANK=1", "4", "4", "1 of 4"},
		"plain, sharing one card":   {"LOCAL_RANK=0 RANK=3", "0", "0", "0 of 0"},
		"plain, narrowed on the go": {"LOCAL_RANK=0 RANK=0", "1", "0,1", "0 of 1"},
		"plain":                     {"LOCAL_RANK=1 RANK=1", "0,1", "0,1", "1 of 0,1"},
	} {
		env := strings.Fields(c.ranks + " LOCAL_WORLD_SIZE=2")
		r, err := From(env)
		r, dealtFrom := r.unmasked(env, list(c.own), list(c.ofLauncher))
		got := fmt.Sprintf("%d of %s", r.Index, dealtFrom.Text)
		if r.Dealt {
			got += ", dealt"
		}
		if got != c.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}
