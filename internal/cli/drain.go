package cli

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/text"
)

const maxReason = 200

func drainCommand() *cli.Command {
	return &cli.Command{
		Name: "drain", Usage: "take GPU N of this host out of service", ArgsUsage: "N",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "reason", Value: "no reason given", Usage: "say why in `TEXT`"},
			switchFlag("release", "keep no device open between reports, for a reset or a new driver"),
			switchFlag("wait", "with --release, wait for that; fail if a job still holds the GPU"),
		},
		Action: func(c *cli.Context) error {
			if len(c.String("reason")) > maxReason {
				return usageError(c, "--reason is longer than the limit of %d bytes", maxReason)
			}
			if c.Bool("wait") && !c.Bool("release") {
				return usageError(c, "--wait needs --release")
			}
			here, uuids, index, err := namedGPU(c)
			if err != nil {
				return err
			}
			if uuids[index] == "" {
				return hint.Errorf("it gets no jobs as it is; drain another GPU with --release to free the driver",
					"GPU %d has never answered", index)
			}
			drain := state.Drain{
				UUID: uuids[index], Index: index, Reason: c.String("reason"), Release: c.Bool("release"),
			}
			if err := here.Drain(drain); err != nil {
				return err
			}
			syslog.Printf("GPU %d (%s) is drained by uid %d: %s", index, drain.UUID, os.Getuid(), drain.Reason)
			if held := reportDrain(here, drain); held && c.Bool("wait") {
				return hint.Errorf("run this again when the job has ended",
					"GPU %d is drained, but not yet free", index)
			} else if c.Bool("wait") {
				return awaitRelease(here)
			}
			return nil
		},
	}
}

// reportDrain reports whether a job holds the GPU.
func reportDrain(here state.Host, drain state.Drain) (held bool) {
	fmt.Printf("GPU %d is drained until: gpusensor resume %[1]d\n", drain.Index)
	grants, _, _ := grant.List(here.Spool)
	for _, g := range grants {
		if g.Holds(drain.UUID) {
			held = true
			fmt.Printf("Job %s of %s keeps it until it ends.\n", g.JobID, text.Line(g.Owner))
		}
	}
	if drain.Release {
		fmt.Println("The sensor lets go of the devices at its first report that finds the GPU free.")
	}
	return held
}

// awaitRelease waits until the sensor, which runs in the spool directory, has no helper.
func awaitRelease(here state.Host) error {
	const timeout = 5 * time.Minute
	for deadline := time.Now().Add(timeout); driver.HelperRunsIn(string(here.Spool)); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			return hint.Errorf("check that execd is running; a driver that stays hung needs a reboot",
				"the sensor has not let go of the devices within %v", timeout)
		}
	}
	fmt.Println("It has let go.")
	return nil
}

func resumeCommand() *cli.Command {
	return &cli.Command{
		Name: "resume", Usage: "put GPU N of this host back in service, after a drain or an XID", ArgsUsage: "N",
		Action: func(c *cli.Context) error {
			here, uuids, index, err := namedGPU(c)
			if err != nil {
				return err
			}
			resumed, err := here.Resume(uuids, index)
			if err == nil && resumed {
				syslog.Printf("GPU %d (%s) is resumed by uid %d", index, uuids[index], os.Getuid())
				fmt.Printf("GPU %d is no longer drained.\n", index)
			} else if err == nil {
				fmt.Printf("GPU %d was not drained.\n", index)
			}
			failedRemap := func(d state.Drain) bool { return d.RemapFailed && d.UUID == uuids[index] }
			if drains, _ := here.Drains(); slices.ContainsFunc(drains, failedRemap) {
				fmt.Println("It stays out of service, since its row remapping has failed. If that is mended, run this again.")
			}
			return err
		},
	}
}

// namedGPU goes by the sensor's inventory where there is one, since the driver may be the
// very thing that is wrong.
func namedGPU(c *cli.Context) (here state.Host, uuids []string, index int, err error) {
	name := c.Args().First()
	index, notANumber := strconv.Atoi(name)
	if c.NArg() != 1 || notANumber != nil && !strings.HasPrefix(name, "GPU-") {
		return here, nil, 0, usageError(c, "%s takes one GPU, by its number or UUID", c.Command.Name)
	}
	if here, err = state.Open(state.RunDir); err != nil {
		return here, nil, 0, err
	}
	inventory := here.Inventory()
	if inventory.UUIDs == nil {
		loaded, settings, err := loadSensorConfig(c)
		if err != nil {
			return here, nil, 0, err
		}
		inventory = inventory.Updated(source.Once(loaded.Replay, driverOptions(settings)))
	}
	if notANumber != nil {
		index = slices.Index(inventory.UUIDs, name)
	}
	if index < 0 || index >= len(inventory.UUIDs) {
		return here, nil, 0, usageError(c, "there is no GPU %s: this host has %s, counted from 0",
			name, text.Count(len(inventory.UUIDs), "GPU"))
	}
	return here, inventory.UUIDs, index, nil
}
