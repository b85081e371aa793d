package cli

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/hint"
)

func eventsCommand() *cli.Command {
	return &cli.Command{
		Name: "events", Usage: "show what has happened to the cluster's cards, and what tend has done",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "host", Usage: "show only the hosts in `LIST`"},
			&cli.StringSliceFlag{Name: "card", Usage: "show only the cards in `LIST`, each a UUID or HOST:N, on whichever host they were"},
			&cli.StringFlag{Name: "since", Usage: "show from `TIME`, such as 2026-11-03, 2026-11-03T09:30 or 30d"},
			&cli.StringFlag{Name: "until", Usage: "show up to the start of `TIME`"},
			jsonFlag(),
		},
		Action: showEvents,
	}
}

func showEvents(c *cli.Context) (err error) {
	var filter events.Filter
	if filter.Hosts, err = listFlag(c, "host"); err != nil {
		return err
	} else if filter.Cards, err = listFlag(c, "card"); err != nil {
		return err
	}
	for name, moment := range map[string]*time.Time{"since": &filter.Since, "until": &filter.Until} {
		if !c.IsSet(name) {
			continue
		} else if *moment, err = accounting.ParseTime(c.String(name), time.Now()); err != nil {
			return usageError(c, "--%s %.80q: %v", name, c.String(name), err)
		}
	}
	journal, err := events.Load(commonDir())
	if err != nil {
		return err
	} else if journal.Cards == nil && journal.Events == nil {
		return hint.Errorf("gpusensor setup installs the timer of gpusensor tend, which keeps it",
			"there is no history in %s", events.Path(commonDir()))
	}
	history, err := journal.History(filter)
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		_, err = fmt.Print(asJSON(history))
	case len(history.Events) == 0:
		warn("no event matches")
	default:
		_, err = fmt.Print(history.Text())
	}
	return err
}
