package cli

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/why"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
)

func whyCommand() *cli.Command {
	return &cli.Command{
		Name: "why", Usage: "tell why a job is waiting, or each of yours; works on any submit host", ArgsUsage: "[JOB...]",
		Flags: []cli.Flag{
			switchFlag("all", "tell of everybody's waiting jobs, grouped by cause"),
			&cli.StringSliceFlag{
				Name: "user", Aliases: []string{"u"}, Usage: "tell of the waiting jobs of `USER`, grouped by cause",
			},
			jsonFlag(), timeoutFlag(),
		},
		Action: func(c *cli.Context) error {
			owners, err := listFlag(c, "user")
			if err != nil {
				return err
			} else if c.Args().Present() && (c.Bool("all") || owners != nil) || c.Bool("all") && owners != nil {
				return usageError(c, "give only one of JOB, --user and --all")
			}
			all := c.Bool("all") || slices.Contains(owners, "*") // as for qstat
			question := why.Question{Owners: owners, All: all, IsRoot: os.Geteuid() == 0}
			for _, argument := range c.Args().Slice() {
				job, task, isTask := strings.Cut(argument, ".") // an array's tasks all wait for the same
				number, err := strconv.ParseUint(job, 10, 32)
				_, taskError := strconv.ParseUint(task, 10, 32)
				if err != nil || number == 0 || isTask && taskError != nil {
					return usageError(c, "%.40q is not a job's number", argument)
				}
				if !slices.Contains(question.Numbers, int(number)) {
					question.Numbers = append(question.Numbers, int(number))
				}
			}
			account, err := user.Current()
			if err != nil {
				return hint.With(err, "run this as a user whom this host knows by name")
			}
			question.User = account.Username
			loaded, err := loadConfig(c)
			if err != nil {
				return err
			}
			if program, err := os.Executable(); err == nil && policy.Present(loaded) {
				question.PolicyJSV, _ = exec.LookPath(filepath.Join(filepath.Dir(program), cluster.JSVName))
			}
			counting, err := site.Load(commonDir(), loaded.Consumable)
			if err != nil {
				return err
			}
			question.Standing = loadStanding()
			question.Tickets, _ = tended.In(commonDir()).Tickets().Load() // tend tells of a damaged one
			report, err := why.Ask(c.Context, model.Reader{Client: newCluster(c)}, counting, question)
			if err != nil {
				return err
			}
			for _, owner := range owners {
				hasAnswer := slices.ContainsFunc(report.Answers, func(a why.Answer) bool { return a.Owner == owner })
				if _, err := user.Lookup(owner); err != nil && !hasAnswer && !question.All {
					warn("this host knows no user %.40q", owner)
				}
			}
			for _, warning := range report.Warnings {
				warn("%s", warning)
			}
			page := report.String()
			if c.Bool("json") {
				page = asJSON(report)
			}
			_, err = fmt.Print(page)
			return err
		},
	}
}
