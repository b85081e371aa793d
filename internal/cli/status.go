package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/gridengine/model"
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
			switchFlag("cluster", "show every host; works on any submit host"),
			switchFlag("cards", "with --cluster, show each card with its holder"),
			&cli.StringFlag{
				Name:  "idle",
				Usage: "with --cluster, show only the cards that have been held idle for `TIME`, such as 30m, 1h or 2d",
			},
			jsonFlag(),
			switchFlag("watch", "show it again and again, until interrupted"),
			&cli.DurationFlag{
				Name: "interval", Value: 2 * time.Second, Action: positiveDuration, Usage: "with --watch, pause for `TIME`",
			},
			timeoutFlag(),
		},
		Action: func(c *cli.Context) error {
			if (c.Bool("cards") || c.IsSet("idle")) && !c.Bool("cluster") {
				return usageError(c, "--cards and --idle need --cluster")
			}
			if _, valid := idleTime(c.String("idle")); c.IsSet("idle") && !valid {
				return usageError(c, "--idle takes a time such as 30m, 1h or 2d, and %.40q is none", c.String("idle"))
			}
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
			if page == "" {
				return err
			}
			_, printError := fmt.Print(page)
			return cmp.Or(err, printError)
		},
	}
}

// idleTime reads a duration that may begin with days, as status prints it: 2d03h.
func idleTime(word string) (time.Duration, bool) {
	days, rest, hasDays := strings.Cut(word, "d")
	if !hasDays {
		days, rest = "0", word
	}
	count, daysError := strconv.ParseUint(days, 10, 16)
	duration, err := time.ParseDuration(cmp.Or(rest, "0"))
	total := time.Duration(count)*24*time.Hour + duration
	return total, word != "" && daysError == nil && err == nil && duration >= 0 && total >= 0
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
		return clusterPage(c)
	}
	host, absent, err := hostStatus(c)
	if err != nil {
		return "", err
	}
	switch {
	case absent && host.InsideJob != nil:
		err = hint.Errorf("gpusensor status --cluster --cards shows those of the other jobs",
			"job %s has no GPUs, and cannot see the host's", host.InsideJob)
	case absent && host.InsideLogin:
		err = hint.Errorf("gpusensor status --cluster --cards shows all",
			"a login sees only the GPUs of your jobs, and you have none here")
	case absent:
		err = hint.Errorf("gpusensor status --cluster shows those of the other hosts", "no GPUs on this host: %s",
			cmp.Or(host.Error, "the driver finds none"))
	case host.Error != "":
		err = hint.Errorf("run gpusensor doctor", "cannot read the GPUs: %s", host.Error)
	}
	if err != nil && !c.Bool("json") {
		return "", err
	}
	return page(c, host), err
}

func clusterPage(c *cli.Context) (string, error) {
	loaded, err := loadConfig(c)
	if err != nil {
		return "", err
	}
	counting, err := site.Load(commonDir(), loaded.Consumable)
	if err != nil {
		return "", err
	}
	everyCard := c.Bool("cards") || c.IsSet("idle")
	parts := model.Parts{Jobs: true, Supplies: true, EveryCard: everyCard}
	now, err := model.Reader{Client: newCluster(c)}.Read(c.Context, counting, parts)
	if err != nil {
		return "", err
	}
	if !everyCard {
		view, err := status.OfCluster(&now)
		if err != nil {
			return "", err
		}
		return page(c, view), nil
	}
	view, err := status.OfCards(&now)
	if err != nil {
		return "", err
	}
	if least, given := idleTime(c.String("idle")); given {
		view = view.OnlyIdle(least)
	}
	return page(c, view), nil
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
