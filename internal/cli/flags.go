package cli

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hardware/driver"
)

// commonFlags may stand before or after the command.
func commonFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "config", Usage: "read the configuration from `FILE`", TakesFile: true},
		&cli.StringFlag{
			Name: "replay", Usage: "use the recorded host in `FILE` instead of the driver", TakesFile: true,
		},
	}
}

func commonFlag(c *cli.Context, name string) string {
	for _, level := range c.Lineage() {
		if level.App != nil && level.String(name) != "" {
			return level.String(name)
		}
	}
	return ""
}

// commonDir is that of the cell which the environment names.
func commonDir() string { return cell.Env(os.Environ()).CommonDir() }

func driverOptions(settings config.Sensor) driver.Options {
	return driver.Options{Timeouts: driver.Timeouts(settings.Timeouts()), Residents: settings.Residents}
}

func loadConfig(c *cli.Context) (config.Config, error) {
	loaded, err := config.Load(commonFlag(c, "config"), commonDir())
	loaded.Replay = cmp.Or(commonFlag(c, "replay"), loaded.Replay)
	return loaded, err
}

func loadSensorConfig(c *cli.Context) (config.Config, config.Sensor, error) {
	loaded, err := loadConfig(c)
	if err != nil {
		return loaded, config.Sensor{}, err
	}
	settings, err := loaded.Sensor()
	return loaded, settings, err
}

// flagsFirst moves a command's flags ahead of its arguments, since urfave/cli takes
// everything after the first argument for arguments too.
func flagsFirst(app *cli.App, args []string) []string {
	at := 1
	for at < len(args) && strings.HasPrefix(args[at], "-") {
		at += flagLength(app.Flags, args[at])
	}
	if at >= len(args) || app.Command(args[at]) == nil {
		return args
	}
	command := app.Command(args[at])
	if command.Name == "exec" || command.Name == "launch" {
		return args // what follows its first argument belongs to another program
	}
	flags, arguments := slices.Clone(args[:at+1]), []string{"--"}
	for rest := args[at+1:]; len(rest) > 0; {
		length := 1
		switch {
		case rest[0] == "--":
			return slices.Concat(flags, arguments, rest[1:])
		case len(rest[0]) > 1 && rest[0][0] == '-':
			if length = flagLength(command.Flags, rest[0]); length > len(rest) {
				return append(flags, rest[0]) // to be refused for its missing value
			}
			flags = append(flags, rest[:length]...)
		default:
			arguments = append(arguments, rest[0])
		}
		rest = rest[length:]
	}
	return append(flags, arguments...)
}

// flagLength returns 2 if the word after arg is its value, and else 1.
func flagLength(flags []cli.Flag, arg string) int {
	for _, flag := range flags {
		if _, isSwitch := flag.(*cli.BoolFlag); !isSwitch && slices.Contains(flag.Names(), strings.TrimLeft(arg, "-")) {
			return 2
		}
	}
	return 1
}

// listFlag returns nil only if the flag was not given: an empty list must not mean all.
func listFlag(c *cli.Context, name string) ([]string, error) {
	if !c.IsSet(name) {
		return nil, nil
	}
	items := cluster.SplitList(strings.Join(c.StringSlice(name), ","))
	if len(items) == 0 {
		return nil, usageError(c, "--%s is empty", name)
	}
	return items, nil
}
