package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/orders"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/text"
)

const maxReason = 200

const cardsUsage = "[HOST:|@GROUP:]N[,N...] | HOST | @GROUP | UUID..."

func drainCommand() *cli.Command {
	return &cli.Command{
		Name: "drain", Usage: "take GPUs out of service, on this host or on others", ArgsUsage: cardsUsage,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "reason", Value: "no reason given", Usage: "say why in `TEXT`"},
			switchFlag("release", "keep no device open between reports, for a reset or a new driver"),
			switchFlag("wait", "with --release on the GPU's host, wait for that; fail if a job still holds the GPU"),
			timeoutFlag(),
		},
		Action: func(c *cli.Context) error {
			if len(c.String("reason")) > maxReason {
				return usageError(c, "--reason is longer than the limit of %d bytes", maxReason)
			}
			if c.Bool("wait") && !c.Bool("release") {
				return usageError(c, "--wait needs --release")
			}
			named, err := namedGPUs(c)
			if err != nil {
				return err
			}
			if c.Bool("wait") && named.elsewhere != nil {
				return usageError(c, "--wait is for a GPU of this host, named by its number alone")
			}
			verb := attribute.ToDrain
			if c.Bool("release") {
				verb = attribute.ToRelease
			}
			if err := sendOrders(c, verb, named.elsewhere); err != nil {
				return err
			}
			return drainHere(c, named)
		},
	}
}

func drainHere(c *cli.Context, named gpuNames) (err error) {
	for _, index := range named.indices {
		if named.uuids[index] == "" {
			return hint.Errorf("it gets no jobs as it is; drain another GPU with --release to free the driver",
				"GPU %d has never answered", index)
		}
		drain := state.Drain{
			UUID: named.uuids[index], Index: index, By: administrator(),
			Reason: c.String("reason"), Release: c.Bool("release"),
		}
		if err := named.here.Drain(drain); err != nil {
			return err
		}
		syslog.Printf("GPU %d (%s) is drained by uid %d: %s", index, drain.UUID, os.Getuid(), drain.Reason)
		if held := reportDrain(named.here, drain); held && c.Bool("wait") {
			err = hint.Errorf("run this again when the job has ended", "GPU %d is drained, but not yet free", index)
		}
	}
	if err == nil && c.Bool("wait") {
		return awaitRelease(named.here)
	}
	return err
}

// administrator returns the name of the user, or of the one who has become root with sudo.
func administrator() string {
	if name := os.Getenv("SUDO_USER"); name != "" && os.Getuid() == 0 {
		return text.Cut(name, 64)
	}
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}

func sendOrders(c *cli.Context, verb attribute.Verb, targets []orders.Target) error {
	if targets == nil {
		return nil
	}
	drain := attribute.Drain{
		By: administrator(), Since: time.Now().Truncate(time.Millisecond), Reason: c.String("reason"),
	}
	sent, err := orders.Send(c.Context, newCluster(c), attribute.Order{Drain: drain, Verb: verb}, targets)
	for _, told := range sent {
		cards := text.Some(list.Map(told.Orders, attribute.Order.Cards))
		syslog.Printf("%s of %s on %s is ordered by uid %d: %s", verb, cards, told.Host, os.Getuid(), drain.Reason)
		switch {
		case verb == attribute.ToResume:
			fmt.Printf("%s: resumed %s, within the host's next two load reports.\n", told.Host, cards)
			for _, index := range told.RemapFailed {
				fmt.Printf("The row remapping of GPU %d has failed. If it stays out of service and that is mended, "+
					"run: gpusensor resume %s:%[1]d\n", index, told.Host)
			}
		case told.Silent:
			fmt.Printf("%s: drained %s, as the host has them when it reports its cards again.\n", told.Host, cards)
		default:
			fmt.Printf("%s: drained %s.\n", told.Host, cards)
		}
	}
	if len(sent) > 0 && verb != attribute.ToResume {
		fmt.Println("A job that has such a GPU keeps it until it ends; no other gets it until gpusensor resume.")
	}
	return err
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
	deadline := time.Now().Add(timeout)
	for ; driver.HelperRunsIn(string(here.Spool)); time.Sleep(200 * time.Millisecond) {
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
		Name: "resume", Usage: "put GPUs back in service, after a drain or an XID", ArgsUsage: cardsUsage,
		Flags: []cli.Flag{timeoutFlag()},
		Action: func(c *cli.Context) error {
			named, err := namedGPUs(c)
			if err != nil {
				return err
			}
			err = sendOrders(c, attribute.ToResume, named.elsewhere)
			for _, index := range named.indices {
				err = cmp.Or(err, resumeHere(named.here, named.uuids, index))
			}
			return err
		},
	}
}

func resumeHere(here state.Host, uuids []string, index int) error {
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
}
