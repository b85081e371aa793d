// Package rank works out which of a host's GPUs and CPUs belong to each rank of a
// parallel program.
package rank

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/proc"
)

// Rank is a process's place among those of its program on this host.
type Rank struct {
	Index, Count int
	// Torchrun says that the program is likely to choose its GPU by Index.
	Torchrun bool
	// Dealt says that the launcher has given each rank one GPU: the one that it would pick by Index.
	Dealt bool
	// indexVariable is the name of the variable that Index was read from.
	indexVariable string
}

// launchers are in the order in which they nest, innermost first: srun may start mpirun,
// and either may start torchrun.
var launchers = []struct{ index, count string }{
	{"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
	{"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
	{"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
	{"SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"},
}

// From reads the rank from a launcher's variables. Without them it is rank 0 of 1.
func From(env cell.Env) (Rank, error) {
	for _, launcher := range launchers {
		index, count := env.Get(launcher.index), env.Get(launcher.count)
		if index == "" || count == "" {
			continue
		}
		r := Rank{Torchrun: launcher.index == "LOCAL_RANK", indexVariable: launcher.index}
		var badIndex error
		r.Index, badIndex = strconv.Atoi(index)
		r.Count, _ = strconv.Atoi(count)
		if launcher.index == "SLURM_LOCALID" {
			r.Count = tasksOnHost(count, env.Get("SLURM_NODEID"))
		}
		if badIndex != nil || r.Index < 0 || r.Index >= r.Count || r.Count > cpus.Max {
			return Rank{}, hint.Errorf("let the launcher set these variables, or unset them",
				"%s=%.20q and %s=%.40q do not give a rank", launcher.index, index, launcher.count, count)
		}
		return r, nil
	}
	return Rank{Count: 1}, nil
}

// tasksOnHost reads Slurm's "2(x3),1": two tasks on each of three hosts, then one.
func tasksOnHost(list, hostIndex string) int {
	host, _ := strconv.Atoi(hostIndex)
	for item := range strings.SplitSeq(list, ",") {
		tasks, hosts := 0, 1
		_, _ = fmt.Sscanf(item, "%d(x%d)", &tasks, &hosts)
		if host < hosts {
			return tasks
		}
		host -= hosts
	}
	return 0
}

// Launcher returns the id of the process that started the ranks, or 0 if there is none.
// The ranks share out its CPUs and not their own, since mpirun may have bound each rank already.
func (r Rank) Launcher() int {
	if r.indexVariable == "" {
		return 0
	}
	for p, ok := proc.Read(os.Getppid()); ok; p, ok = proc.Read(p.Parent) {
		if _, set := p.LookupVariable(r.indexVariable); !set {
			return p.PID
		}
	}
	return 0
}
