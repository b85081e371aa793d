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
	for _, c := range []struct {
		ranks  int
		byRank bool
		want   string
	}{
		{1, true, "[[0 1 2 3]]"}, {2, false, "[[0 1] [2 3]]"}, {3, false, "[[0] [1] [2 3]]"}, {2, true, "[[0] [1]]"},
		{8, false, "[[0] [0] [1] [1] [2] [2] [3] [3]]"}, {6, true, "[[0] [1] [2] [3] [0] [1]]"},
	} {
		if got := fmt.Sprint(Nodes(gpus, c.ranks, c.byRank)); got != c.want {
			t.Errorf("%d ranks, by rank %v: got %s, want %s", c.ranks, c.byRank, got, c.want)
		}
	}
}
