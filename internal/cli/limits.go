package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/submit/quota"
	"gpusensor/internal/text"
)

// limits is the JSON of the command.
type limits struct {
	policy.View
	quota.List
	tended.Standing
	// QuotasError is why the quotas could not be read.
	QuotasError string `json:"quotas_error,omitempty"`
}

func limitsCommand() *cli.Command {
	return &cli.Command{
		Name:  "limits",
		Usage: "show your GPU quotas, budgets and fair share, and the submit policy's rules that apply to you",
		Flags: []cli.Flag{
			jsonFlag(), &cli.StringFlag{Name: "user", Usage: "show those of `USER` instead"}, timeoutFlag(),
		},
		Action: showLimits,
	}
}

func showLimits(c *cli.Context) error {
	loaded, err := loadConfig(c)
	if err != nil {
		return err
	}
	rules, err := policy.Read(loaded)
	if err != nil {
		return err
	}
	account, err := user.Current()
	if c.IsSet("user") {
		account, err = user.Lookup(c.String("user"))
	}
	if err != nil {
		return hint.With(err, "name a user that this host knows with --user")
	}
	counting, err := site.Load(commonDir(), loaded.Consumable)
	if err != nil {
		return err
	}
	groups, use := new(policy.GroupCache), qstat.Client{Env: os.Environ(), Timeout: c.Duration("timeout")}
	all := limits{View: rules.For(counting).ViewFor(policy.User{Name: account.Username, OtherGroups: groups.Of})}
	all.Standing = quota.StandingOf(loadStanding(), all.User)
	all.List, err = quota.Of(c.Context, use, newCluster(c), counting,
		quota.User{Name: all.User, GroupsOf: groups.Of, HeldInTiers: rules.AtOnce.HeldInTiers()})
	noPolicy := "no submit policy in " + cmp.Or(strings.Join(loaded.File.Paths(), " or "), "this host's configuration")
	switch {
	case err != nil && !all.HasPolicy && errors.Is(err, cell.ErrNotFound):
		shared := config.Candidates("", commonDir())[1]
		return hint.Errorf("load Grid Engine's settings.sh; "+
			"if the cluster has a policy, it is probably here: --config "+shared,
			"%s, and the quotas cannot be read: %v", noPolicy, err)
	case err != nil && !all.HasPolicy:
		return fmt.Errorf("%s, and the quotas cannot be read: %w", noPolicy, err)
	case err != nil:
		all.QuotasError = err.Error()
	}
	if c.Bool("json") {
		_, err = fmt.Print(asJSON(all))
		return err
	}
	return all.print(noPolicy)
}

func (l limits) print(noPolicy string) error {
	if !l.HasPolicy {
		fmt.Println("There is " + text.Line(noPolicy) + ".")
	}
	if err := l.Write(os.Stdout); err != nil {
		return err
	}
	quotas := l.String()
	if l.QuotasError != "" {
		quotas = "The quotas cannot be read: " + text.Line(l.QuotasError) + "\n"
	}
	_, err := fmt.Print("\n" + quotas + quota.StandingText(l.Standing, l.User))
	return err
}

// loadStanding returns an empty one where there are neither budgets nor fair share.
func loadStanding() tended.Standing {
	standing, err := tended.In(commonDir()).Standing().Load()
	if err != nil {
		warn("budgets and fair share are left out: %v", err)
	}
	return standing
}
