// Package cli is the command line: each command reads its flags, calls and prints.
//
// Results go to standard output. An error goes to standard error with its remedy, and
// gives exit status 1, or 2 for wrong usage.
package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/hookguard"
	"gpusensor/internal/host/hooks"
	"gpusensor/internal/host/state"
	"gpusensor/internal/submit/jsv"
	"gpusensor/internal/text"
)

// exitError gives the program a status other than 1. Without an error it prints nothing.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

func usageError(c *cli.Context, format string, args ...any) error {
	return exitError{2, hint.Errorf("see "+c.Command.HelpName+" --help", format, args...)}
}

// Run runs the program and returns its exit status.
func Run(args []string, version string) int {
	err := dispatch(args, version)
	exit, special := errors.AsType[exitError](err)
	if err == nil || special && exit.err == nil {
		return exit.status
	}
	fmt.Fprintln(os.Stderr, "gpusensor:", text.Lines(err.Error()))
	if remedy := hint.Of(err); remedy != "" {
		fmt.Fprintln(os.Stderr, "hint:", text.Lines(remedy))
	}
	if special {
		return exit.status
	}
	return 1
}

func dispatch(args []string, version string) error {
	if len(args) == 2 && args[1] == driver.HelperCommand {
		return driver.RunHelper()
	}
	if len(args) == 2 && args[1] == hooks.EarlyCommand {
		return hooks.EarlyProlog(state.RunDir)
	}
	// execd calls its shepherd_cmd "sge_shepherd-JOB", whatever the file's name.
	if name := filepath.Base(args[0]); name == cluster.ShepherdName || strings.HasPrefix(name, "sge_shepherd") {
		return withStatus(hooks.WrapShepherd(hookguard.StartedAs(), state.RunDir))
	} else if name == cluster.JSVName && len(args) == 1 {
		return serveJSV("", jsv.Options{})
	} else if name == cluster.JSVName {
		args = slices.Insert(args, 1, "jsv")
	}
	app := newApp(version)
	err := app.Run(flagsFirst(app, args))
	if _, helpOnUnknownCommand := errors.AsType[interface {
		error
		cli.ExitCoder
	}](err); helpOnUnknownCommand {
		return exitError{2, hint.With(err, "see gpusensor --help")}
	}
	return err
}

func newApp(version string) *cli.App {
	onUsageError := func(c *cli.Context, err error, _ bool) error {
		const expected = "expected a whole number or, for a time, one with a unit such as 30s"
		return usageError(c, "%s", strings.Replace(err.Error(), "parse error", expected, 1))
	}
	app := &cli.App{
		Name: "gpusensor", HelpName: "gpusensor", Version: version,
		Usage:     "NVIDIA GPUs as a first-class resource in Grid Engine",
		UsageText: "gpusensor [--config FILE] [--replay FILE] [COMMAND]",
		Description: "Without a command, gpusensor is a Grid Engine load sensor: each line on standard input\n" +
			"gets one report. Try: echo | gpusensor",
		Flags:  commonFlags(),
		Action: runSensor,
		Commands: []*cli.Command{
			setupCommand(), doctorCommand(), statusCommand(), drainCommand(), resumeCommand(),
			tendCommand(), eventsCommand(), usageCommand(), jobCommand(), metricsCommand(),
			uninstallCommand(), complexesCommand(), installComplexesCommand(), checkConfigCommand(), recordCommand(),
			whyCommand(), limitsCommand(), envCommand(), launchCommand(), execCommand(), maskCommand(),
			prologCommand(), epilogCommand(), jsvCommand(), loginCommand(),
		},
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {},
		DisableSliceFlagSeparator: true,
	}
	for _, command := range app.Commands {
		command.Flags = append(command.Flags, commonFlags()...)
		command.OnUsageError, command.HideHelpCommand = onUsageError, true
		if command.ArgsUsage == "" {
			command.Before = refuseArguments
		}
	}
	return app
}

func refuseArguments(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, "%s takes no argument, but got %q", c.Command.Name, c.Args().First())
	}
	return nil
}
