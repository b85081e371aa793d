package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/admin/survey"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
	"gpusensor/sensor"
)

func setupCommand() *cli.Command {
	return &cli.Command{
		Name:  "setup",
		Usage: "give each job its own GPUs: install the complexes, the sensor, each host's count and the hooks",
		Flags: append(changeFlags(), yesFlag(), planAsJSONFlag(),
			switchFlag("check", "like --dry-run, but exit with 2 if there is something to change"),
			switchFlag("export", "print what the cluster has been set up with, as YAML for --from"),
			&cli.StringFlag{Name: "from", Usage: "set up what `FILE` says; other flags override its keys",
				TakesFile: true},
			devicesFlag(mostReported),
			&cli.StringSliceFlag{Name: "hosts", Usage: "set up only the hosts and @groups in `LIST`"},
			&cli.StringFlag{Name: "path", Usage: "the program is `BINARY` on the hosts",
				DefaultText: "where they run it, or else where this one is",
				TakesFile:   true, Action: checkPath},
			&cli.StringFlag{Name: "usage-dir", Usage: "collect the hosts' usage records in the shared `DIR`, or none",
				DefaultText: "in the cell's common directory",
				TakesFile:   true, Action: checkUsageDir},
			&cli.DurationFlag{Name: "wait", Usage: "wait up to `TIME` for the first reports", Action: positiveDuration,
				DefaultText: "3 load intervals and 20s"},
			&cli.StringSliceFlag{Name: "queue", Aliases: []string{"q"}, Usage: "cover only the queues in `LIST`",
				DefaultText: "all, and those that are added later"},
			&cli.StringSliceFlag{Name: "count",
				Usage:       "cards are counted by the complexes in `LIST`, each NAME or NAME=MODEL, or by the slots of the --queue queues",
				DefaultText: "what the survey finds"},
			&cli.StringSliceFlag{Name: "ignore", Usage: "the complexes in `LIST` do not count cards"},
			switchFlag("by-model", "give each model of a host that has several its own copy of the host's queue, or of the first --queue; --by-model=false takes that back"),
			&cli.StringSliceFlag{Name: "share", Usage: "set the cards in `LIST` aside for jobs that ask for gpu_mem, as in node01:2,3 or node01:none"},
			&cli.BoolFlag{Name: "quota",
				Usage: "keep jobs from bad cards with a resource quota; --quota=false leaves that to a load value", DefaultText: "true, or as last set"},
			switchFlag("observe", "let the hooks change nothing for jobs, and record what they would have done"),
			switchFlag("sensor-only", "report and count the GPUs, but add no hooks"),
			switchFlag("parallel", "with --queue, also cover parallel tasks on the GPU hosts outside those queues"),
			switchFlag("policy", "have the server JSV enforce the configuration's policy; --policy=false installs no JSV at all"),
			switchFlag("fair-share", "order the waiting GPU jobs by their owners' recent use; --fair-share=false takes that back"),
			switchFlag("force", "replace definitions and capacities that differ")),
		Action: runSetup,
	}
}

func runSetup(c *cli.Context) error {
	if c.Bool("export") {
		return exportIntent(c)
	}
	intent, err := wantedIntent(c)
	if err != nil {
		return err
	}
	options, err := setupOptions(c, intent)
	if err != nil {
		return err
	}
	runner := newAskingRunner(c)
	err = runner.Setup(c.Context, intent, options)
	if unclear, is := errors.AsType[*survey.UnclearError](err); is {
		err = hint.With(err, choices(c, unclear))
	}
	if printOutcome(c, runner); err == nil && c.Bool("check") && runner.Outcome.Changed {
		return exitError{status: 2}
	}
	return err
}

func exportIntent(c *cli.Context) error {
	for _, name := range c.LocalFlagNames() {
		if !slices.Contains([]string{"export", "timeout", "config", "replay"}, name) {
			return usageError(c, "--export changes nothing, and so does not go with --%s", name)
		}
	}
	loaded, err := loadConfig(c)
	if err != nil {
		return err
	}
	intent, err := newRunner(c).Export(c.Context, loaded.Consumable)
	if err == nil {
		_, err = fmt.Print(intent.YAML())
	}
	return err
}

func setupOptions(c *cli.Context, intent plan.Intent) (options plan.Options, err error) {
	options.OwnPath, options.Force, options.Wait = ownPath(), c.Bool("force"), c.Duration("wait")
	loaded, settings, err := loadSensorConfig(c)
	if err != nil {
		return options, err
	}
	options.Consumable, options.Attributes = loaded.Consumable, sensor.Options(settings.Groups())
	if configIsElsewhere(c) {
		warn("only setup reads %s: the hosts need it as %s",
			commonFlag(c, "config"), strings.Join(config.Candidates("", commonDir()), " or "))
	}
	if rules, err := policy.Read(loaded); err == nil && policy.Present(loaded) && !configIsElsewhere(c) {
		options.Rules = rules
	}
	if !intent.AsksForPolicy() {
		return options, nil
	}
	if err := checkPolicyIsReady(c, loaded); err != nil {
		return options, err
	}
	options.Policy, err = policy.Read(loaded)
	return options, err
}

// choices returns a command for each choice. It has the flags that were given, but for those
// that the choice has itself.
func choices(c *cli.Context, unclear *survey.UnclearError) string {
	lines := []string{"choose one:"}
	for _, choice := range unclear.Choices {
		command := "gpusensor setup " + choice.Flags
		for _, flag := range c.Command.Flags {
			name := flag.Names()[0]
			if !c.IsSet(name) || name == "count" || strings.Contains(choice.Flags, "--"+name+" ") {
				continue
			}
			command += " --" + name
			switch flag.(type) {
			case *cli.BoolFlag:
				if !c.Bool(name) {
					command += "=false"
				}
			case *cli.StringSliceFlag:
				command += " " + text.Quote(strings.Join(c.StringSlice(name), ","))
			default:
				command += " " + text.Quote(c.String(name))
			}
		}
		lines = append(lines, "  "+command+"   # "+choice.Meaning)
	}
	return strings.Join(lines, "\n")
}

// configIsElsewhere reports whether --config names a file that what Grid Engine runs will not find.
func configIsElsewhere(c *cli.Context) bool {
	explicit, _ := filepath.Abs(commonFlag(c, "config"))
	return commonFlag(c, "config") != "" && !slices.Contains(config.Candidates("", commonDir()), explicit)
}

// checkPolicyIsReady looks for what would make the JSV refuse every job, or none.
func checkPolicyIsReady(c *cli.Context, loaded config.Config) error {
	remedy := "put it in " + config.Candidates("", commonDir())[1] + ", readable by all"
	if !policy.Present(loaded) {
		return hint.Errorf(remedy, "the configuration has no policy")
	} else if configIsElsewhere(c) {
		return hint.Errorf(remedy, "a JSV takes no arguments, so it would not read %s", loaded.File.Path)
	}
	for _, path := range loaded.File.Paths() {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o004 == 0 {
			return hint.Errorf("chmod a+r "+path, "the JSV does not run as root, and may be unable to read the policy")
		}
	}
	return nil
}

func checkPath(c *cli.Context, path string) error {
	if err := plan.CheckPath(path); err != nil {
		return usageError(c, "Grid Engine cannot be given %q: --path %v", path, err)
	}
	return nil
}

// ownPath prefers the name by which the program was called: a link there outlasts an upgrade.
func ownPath() string {
	if called, err := exec.LookPath(os.Args[0]); err == nil && filepath.Base(called) == cluster.ProgramName {
		if path, err := filepath.Abs(called); err == nil {
			return path
		}
	}
	path, _ := os.Executable()
	return path
}
