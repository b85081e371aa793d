package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/setup"
	"gpusensor/internal/admin/survey"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
)

func setupCommand() *cli.Command {
	return &cli.Command{
		Name: "setup", Usage: "give each job its own GPUs: install the complexes, the sensor, each host's count and the hooks",
		Flags: append(changeFlags(), yesFlag(), devicesFlag(mostReported),
			&cli.StringSliceFlag{Name: "hosts", Usage: "set up only the hosts and @groups in `LIST`"},
			&cli.StringFlag{Name: "path", Usage: "the program is `BINARY` on the hosts", DefaultText: "where this one is", TakesFile: true},
			&cli.StringFlag{Name: "usage-dir", Usage: "collect the hosts' usage records in the shared `DIR`, or none", DefaultText: "in the cell's common directory",
				TakesFile: true, Action: checkUsageDir},
			&cli.DurationFlag{Name: "wait", Usage: "wait up to `TIME` for the first reports", Action: positiveDuration,
				DefaultText: "3 load intervals and 20s"},
			&cli.StringSliceFlag{Name: "queue", Aliases: []string{"q"}, Usage: "cover only the queues in `LIST`", DefaultText: "all, and those that are added later"},
			&cli.StringSliceFlag{Name: "count", Usage: "cards are counted by the complexes in `LIST`, each NAME or NAME=MODEL, or by the slots of the --queue queues",
				DefaultText: "what the survey finds"},
			&cli.StringSliceFlag{Name: "ignore", Usage: "the complexes in `LIST` do not count cards"},
			switchFlag("by-model", "give each model of a host that has several its own copy of the host's queue, or of the first --queue; --by-model=false takes that back"),
			&cli.StringSliceFlag{Name: "share", Usage: "set the cards in `LIST` aside for jobs that ask for gpu_mem, as in node01:2,3 or node01:none"},
			&cli.BoolFlag{Name: "quota", Usage: "keep jobs from bad cards with a resource quota; --quota=false leaves that to a load value", DefaultText: "true, or as last set"},
			switchFlag("observe", "let the hooks change nothing for jobs, and record what they would have done"),
			switchFlag("sensor-only", "report and count the GPUs, but add no hooks"),
			switchFlag("parallel", "with --queue, also cover parallel tasks on the GPU hosts outside those queues"),
			switchFlag("policy", "enforce the configuration's policy, as the server JSV"),
			switchFlag("force", "replace definitions and capacities that differ")),
		Action: func(c *cli.Context) error {
			want, err := wantedSetup(c)
			if err != nil {
				return err
			}
			err = newAskingRunner(c).Setup(c.Context, want)
			if unclear, is := errors.AsType[*survey.UnclearError](err); is {
				return hint.With(err, choices(c, unclear))
			}
			return err
		},
	}
}

func wantedSetup(c *cli.Context) (want setup.Setup, err error) {
	want = setup.Setup{Wait: c.Duration("wait"), Parallel: c.Bool("parallel"), Observe: c.Bool("observe"), SensorOnly: c.Bool("sensor-only")}
	for name, list := range map[string]*[]string{"queue": &want.Queues, "hosts": &want.Hosts, "count": &want.Counts, "ignore": &want.Ignore} {
		if *list, err = listFlag(c, name); err != nil {
			return want, err
		}
	}
	if want.Observe && want.Parallel {
		return want, usageError(c, "--observe does not go with --parallel")
	} else if want.SensorOnly && (want.Queues != nil || want.Observe || want.Parallel) {
		return want, usageError(c, "--sensor-only adds no hooks, and so does not go with --queue, --observe or --parallel")
	}
	if want.Parts, err = wantedParts(c, want); err != nil {
		return want, err
	}
	if want.Path, err = programPath(c); err != nil {
		return want, err
	}
	if c.IsSet("usage-dir") {
		want.UsageDir = filepath.Clean(c.String("usage-dir"))
	}
	loaded, settings, err := loadSensorConfig(c)
	if err != nil {
		return want, err
	}
	want.Complexes, want.Consumable = wantedComplexes(c, settings), loaded.Consumable
	if configIsElsewhere(c) {
		warn("only setup reads %s: the hosts need it as %s", commonFlag(c, "config"), strings.Join(config.Candidates("", commonDir()), " or "))
	}
	if !c.Bool("policy") {
		return want, nil
	}
	if err := checkPolicyIsReady(c, loaded, want.Path); err != nil {
		return want, err
	}
	want.Policy, err = policy.Read(loaded)
	return want, err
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
func checkPolicyIsReady(c *cli.Context, loaded config.Config, program string) error {
	remedy := "put it in " + config.Candidates("", commonDir())[1] + ", readable by all"
	if _, err := os.Stat(program); err != nil {
		return hint.Errorf("install it on qmaster's host, and run setup --policy there", "the JSV is missing: %w", err)
	} else if !policy.Present(loaded) {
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

// configurablePath is what survives Grid Engine's lists and a prolog's command line.
var configurablePath = regexp.MustCompile(`^/[\w./+-]+$`)

func programPath(c *cli.Context) (string, error) {
	path := c.String("path")
	if !c.IsSet("path") {
		path = ownPath()
	}
	if !configurablePath.MatchString(path) || filepath.Base(path) != cluster.ProgramName {
		return "", usageError(c, "Grid Engine cannot be given %q: --path needs an absolute path of letters, digits and ._+- that ends in /%s",
			path, cluster.ProgramName)
	}
	return filepath.Clean(path), nil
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
