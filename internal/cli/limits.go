package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/user"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
)

func limitsCommand() *cli.Command {
	return &cli.Command{
		Name: "limits", Usage: "show the submit policy's rules that apply to you",
		Flags: []cli.Flag{jsonFlag(), &cli.StringFlag{Name: "user", Usage: "show those of `USER` instead"}},
		Action: func(c *cli.Context) error {
			loaded, err := loadConfig(c)
			if err != nil {
				return err
			} else if !policy.Present(loaded) {
				return hint.Errorf("if the cluster has one, it is probably here: --config "+config.Candidates("", commonDir())[1],
					"no submit policy in %s", cmp.Or(loaded.File.Path, "this host's configuration"))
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
			view := rules.For(counting).ViewFor(policy.User{Name: account.Username, OtherGroups: new(policy.GroupCache).Of})
			if c.Bool("json") {
				_, err = fmt.Print(asJSON(view))
				return err
			}
			return view.Write(os.Stdout)
		},
	}
}
