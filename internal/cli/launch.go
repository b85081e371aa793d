package cli

import (
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/hooks"
	"gpusensor/internal/host/launch"
	"gpusensor/internal/host/rank"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/list"
)

func launchCommand() *cli.Command {
	return &cli.Command{
		Name: "launch", Usage: "start a process for each GPU of the job, on all its hosts",
		ArgsUsage:   "COMMAND [ARGUMENT...]",
		Description: "Example: qsub -pe gpus 8 -b y gpusensor launch python train.py",
		Flags: []cli.Flag{
			switchFlag("per-host", "start one process on each host, such as torchrun"),
			switchFlag("label", "put the rank in front of each line of output"),
			&cli.BoolFlag{Name: "agent", Hidden: true},
		},
		Action: runLaunch,
	}
}

func runLaunch(c *cli.Context) error {
	if c.Bool("agent") {
		return launch.RunAgent(launchMachine(c))
	} else if !c.Args().Present() {
		return usageError(c, "launch needs a command to run")
	}
	agent := []string{ownPath(), "launch", "--agent"}
	for _, name := range []string{"config", "replay"} {
		if path := commonFlag(c, name); path != "" {
			agent = append(agent, "--"+name, path)
		}
	}
	status, err := launch.Run(launch.Options{
		Command: c.Args().Slice(), PerHost: c.Bool("per-host"), Label: c.Bool("label"),
		Agent: agent, Typed: os.Args[slices.Index(os.Args, "launch"):], Stdout: os.Stdout, Stderr: os.Stderr,
	})
	return withStatus(status, err)
}

func launchMachine(c *cli.Context) launch.Machine {
	var supply rank.Supply
	return launch.Machine{
		Resources: func() (_ rank.Supply, topology cpus.Topology, err error) {
			// Where exec would go by the master host's variables, nothing has promised the job any cards.
			if _, granted, _ := hooks.FindOwn(state.RunDir); !granted {
				if _, inTask := rank.FindTask(state.RunDir); inTask {
					return supply, topology, nil
				}
			}
			supply, topology, err = rankResources(c, visibleDevices())
			return supply, topology, err
		},
		Faults: func(gpus []rank.GPU) []string {
			loaded, settings, _ := loadSensorConfig(c)
			devices := source.Once(loaded.Replay, driverOptions(settings)).Devices
			return launch.FaultsOf(list.Map(gpus, supply.HostNumber), state.RunDir, devices, settings.HardwareXIDs)
		},
	}
}
