package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"gpusensor/internal/admin/setup"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

func positiveDuration(c *cli.Context, d time.Duration) error {
	if d <= 0 {
		return usageError(c, "a time must be positive, not %v", d)
	}
	return nil
}

func timeoutFlag() cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Value: 30 * time.Second, Action: positiveDuration,
		Usage: "give up on a Grid Engine command after `TIME`"}
}

// changeFlags are those of every command that changes the cluster.
func changeFlags() []cli.Flag {
	return []cli.Flag{switchFlag("dry-run", "show the plan and change nothing"), timeoutFlag()}
}

func yesFlag() cli.Flag { return switchFlag("yes", "do not ask before changing the cluster", "y") }

func newCluster(c *cli.Context) cluster.Client {
	return cluster.Client{Client: qconf.Client{Env: os.Environ(), Timeout: c.Duration("timeout")}}
}

func newRunner(c *cli.Context) setup.Runner {
	runner := setup.Runner{Cluster: newCluster(c), Out: os.Stdout, Outcome: setup.NewOutcome()}
	runner.DryRun = c.Bool("dry-run") || c.Bool("check")
	if c.Bool("json") {
		runner.Out = os.Stderr
	}
	if term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" {
		runner.Progress = showProgress
		runner.Cluster.Progress = func(done, total int) {
			showProgress(fmt.Sprintf("reading the hosts: %d of %d", done, total))
		}
	}
	return runner
}

func planAsJSONFlag() cli.Flag {
	return switchFlag("json", "print the changes as JSON, and the rest to standard error")
}

// printOutcome is also for a run that has failed, and may have changed something.
func printOutcome(c *cli.Context, runner setup.Runner) {
	if c.Bool("json") {
		fmt.Print(asJSON(runner.Outcome))
	}
}

// showProgress replaces the terminal's last line.
func showProgress(line string) {
	width, _, _ := term.GetSize(int(os.Stderr.Fd()))
	fmt.Fprint(os.Stderr, "\r\x1b[K"+text.Cut(line, cmp.Or(width, 80)-1))
}

func newAskingRunner(c *cli.Context) setup.Runner {
	runner := newRunner(c)
	if !c.Bool("yes") && term.IsTerminal(int(os.Stdin.Fd())) {
		runner.Confirm = func() bool {
			fmt.Fprint(os.Stderr, "Go ahead? [y/N] ")
			answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
			answer = strings.ToLower(strings.TrimSpace(answer))
			return answer == "y" || answer == "yes"
		}
	}
	return runner
}
