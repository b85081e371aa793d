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
		Name: "exec", Usage: "run one rank of a parallel program on its share of the GPUs and CPUs",
		ArgsUsage:   "-- COMMAND [ARGUMENT...]",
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
	r, visible := r.Unmasked(os.Environ(), visibleDevices())
	supply, topology, err := rankResources(c, visible)
	if err != nil {
		return err
	}
	shares := rank.PickedByRank(supply.GPUs, r.Count)
	var variables []string
	switch {
	case r.Dealt:
		variables = supply.Corrected(shares[r.Index])
	case c.Bool("keep-gpus") || r.Torchrun && !c.Bool("split-gpus"):
		variables = supply.Corrected(supply.GPUs)
	default:
		shares = rank.Split(supply.GPUs, r.Count)
		variables = supply.Narrowed(shares[r.Index])
	}
	if err := errors.Join(r.Bind(topology, rank.Nodes(shares)), setVariables(variables)); err != nil {
		return err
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

func setVariables(variables []string) error {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("cannot set %s: %w", name, err)
		}
	}
	return nil
}

func visibleDevices() rank.List { return rank.ListOf(os.LookupEnv("CUDA_VISIBLE_DEVICES")) }

// rankResources returns what ranks share. In a job the grant tells of the GPUs, so that
// neither the driver nor the administrator's configuration can hold a rank up.
func rankResources(c *cli.Context, visible rank.List) (rank.Supply, cpus.Topology, error) {
	loaded, settings, configError := loadSensorConfig(c)
	if configError != nil && commonFlag(c, "config") != "" {
		return rank.Supply{}, cpus.Topology{}, configError
	} else if configError != nil {
		settings, _ = config.Default().Sensor()
	}
	topology, err := source.Topology(loaded.Replay)
	if err != nil {
		return rank.Supply{}, topology, err
	}
	own, granted, err := hooks.FindOwn(state.RunDir)
	if err != nil {
		return rank.Supply{}, topology, err
	}
	gpus := source.New(loaded.Replay, driverOptions(settings))
	defer gpus.Close()
	task, inTask := rank.FindTask(state.RunDir)
	told := rank.ListOf(os.LookupEnv("SGE_GPU"))
	var supply rank.Supply
	switch {
	case commonFlag(c, "replay") != "" || !granted && !inTask:
		supply = rank.OfHost(gpus.Read(), visible)
	case granted:
		supply = rank.OfJob(rank.Job{Own: own, Told: told, InTask: inTask, ReadDriver: gpus.Read}, visible)
	default:
		supply = task.WithoutGrant(gpus.Read(), visible, told)
	}
	if supply.Warning != nil {
		warn("%v", supply.Warning)
	}
	return supply, topology, nil
}
