package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "show this host's GPUs and who holds them, or the whole cluster's",
		Flags: []cli.Flag{
			switchFlag("cluster", "show every host; works on any submit host"), jsonFlag(),
			switchFlag("watch", "show it again and again, until interrupted"),
			&cli.DurationFlag{Name: "interval", Value: 2 * time.Second, Action: positiveDuration, Usage: "with --watch, pause for `TIME`"},
			timeoutFlag(),
		},
		Action: func(c *cli.Context) error {
			for c.Bool("watch") {
				page, err := statusPage(c)
				if err != nil {
					page += "gpusensor: " + text.Line(hint.Line(err)) + "\n"
				}
				if term.IsTerminal(int(os.Stdout.Fd())) {
					page = "\x1b[H\x1b[2J" + page
				}
				fmt.Print(page)
				time.Sleep(c.Duration("interval"))
			}
			page, err := statusPage(c)
			fmt.Print(page)
			return err
		},
	}
}

func colored() bool {
	return term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func page[View interface{ Table(colored bool) string }](c *cli.Context, view View) string {
	if c.Bool("json") {
		return asJSON(view)
	}
	return view.Table(colored())
}

// statusPage may return both a page and an error.
func statusPage(c *cli.Context) (string, error) {
	if c.Bool("cluster") {
		loaded, err := loadConfig(c)
		if err != nil {
			return "", err
		}
		counting, err := site.Load(commonDir(), loaded.Consumable)
		if err != nil {
			return "", err
		}
		view, err := status.OfCluster(c.Context, qstat.Client{Env: os.Environ(), Timeout: c.Duration("timeout")}, counting)
		if err != nil {
			return "", err
		}
		return page(c, view), nil
	}
	host, absent, err := hostStatus(c)
	if err != nil {
		return "", err
	}
	if absent {
		err = hint.Errorf("gpusensor status --cluster shows those of the other hosts", "no GPUs on this host: %s", cmp.Or(host.Error, "the driver finds none"))
	} else if host.Error != "" {
		err = hint.Errorf("run gpusensor doctor", "cannot read the GPUs: %s", host.Error)
	}
	if err != nil && !c.Bool("json") {
		return "", err
	}
	return page(c, host), err
}

// hostStatus also reports whether the host has no driver or no GPUs.
func hostStatus(c *cli.Context) (host status.Host, absent bool, err error) {
	loaded, settings, err := loadSensorConfig(c)
	if err == nil && loaded.Replay != "" {
		_, err = source.ReadRecording(loaded.Replay)
	}
	if err != nil {
		return host, false, err
	}
	here, err := state.Open(state.RunDir)
	if err != nil && !errors.Is(err, state.ErrNotAnnounced) {
		return host, false, err
	}
	snapshot := source.Once(loaded.Replay, driverOptions(settings))
	host, err = status.OfHost(hostName(), snapshot, here, loaded.Replay != "")
	return host, driver.Absent(snapshot), err
}
