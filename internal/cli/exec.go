package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/config"
	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/hooks"
	"gpusensor/internal/host/rank"
	"gpusensor/internal/host/state"
)

func execCommand() *cli.Command {
	return &cli.Command{
		Name: "exec", Usage: "run one rank of a parallel program on its share of the GPUs and CPUs", ArgsUsage: "-- COMMAND [ARGUMENT...]",
		Description: "Example: mpirun gpusensor exec -- ./train",
		Flags: []cli.Flag{
			switchFlag("keep-gpus", "bind CPUs only, for a program that chooses its GPU by rank (the default under torchrun)"),
			switchFlag("split-gpus", "narrow CUDA_VISIBLE_DEVICES even under torchrun"),
		},
		Action: runRank,
	}
}

func runRank(c *cli.Context) error {
	if !c.Args().Present() {
		return usageError(c, "exec needs a command to run")
	} else if c.Bool("keep-gpus") && c.Bool("split-gpus") {
		return usageError(c, "--keep-gpus and --split-gpus exclude each other")
	}
	program, err := exec.LookPath(c.Args().First())
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return cannotRun(err)
	}
	r, err := rank.From(os.Environ())
	if err != nil {
		return err
	}
	gpus, topology, err := rankResources(c)
	if err != nil {
		return err
	}
	keep := c.Bool("keep-gpus") || r.Torchrun && !c.Bool("split-gpus")
	if err := r.Bind(topology, rank.Nodes(gpus, r.Count, keep)); err != nil {
		return err
	}
	if !keep && len(gpus) > 0 {
		if err := showOnly(rank.Share(gpus, r.Index, r.Count, false)); err != nil {
			return err
		}
	}
	return cannotRun(fmt.Errorf("cannot run %s: %w", program, syscall.Exec(program, c.Args().Slice(), os.Environ())))
}

// cannotRun gives the exit status that a shell would.
func cannotRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{127, hint.With(err, "give its path, as in ./train")}
	}
	return exitError{126, hint.With(err, "it must be executable, and a script must begin with #!")}
}

func showOnly(gpus []rank.GPU) error {
	var names []string
	for _, card := range gpus {
		names = append(names, card.Name)
	}
	// Numbers that were not the user's own are in NVML's order.
	if _, usersOwn := os.LookupEnv("CUDA_VISIBLE_DEVICES"); !usersOwn {
		if err := os.Setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID"); err != nil {
			return err
		}
	}
	return os.Setenv("CUDA_VISIBLE_DEVICES", strings.Join(names, ","))
}

// rankResources returns what ranks share. In a job the grant tells of the GPUs, so that
// neither the driver nor the administrator's configuration can hold a rank up.
func rankResources(c *cli.Context) ([]rank.GPU, cpus.Topology, error) {
	loaded, settings, configError := loadSensorConfig(c)
	if configError != nil && commonFlag(c, "config") != "" {
		return nil, cpus.Topology{}, configError
	} else if configError != nil {
		settings, _ = config.Default().Sensor()
	}
	topology, err := source.Topology(loaded.Replay)
	if err != nil {
		return nil, topology, err
	}
	visible := rank.ParseVisible(os.LookupEnv("CUDA_VISIBLE_DEVICES"))
	if own, inJob, err := hooks.FindOwn(state.RunDir); err != nil || inJob && commonFlag(c, "replay") == "" {
		return rank.OfJob(own, visible), topology, err
	}
	gpus, err := rank.OfHost(source.Once(loaded.Replay, driverOptions(settings)), visible)
	if err != nil {
		warn("CPUs are chosen without regard to the GPUs: %v", err)
	}
	return gpus, topology, nil
}
