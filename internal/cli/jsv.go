package cli

import (
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/config"
	"gpusensor/internal/submit/jsv"
)

func jsvCommand() *cli.Command {
	return &cli.Command{
		Name: "jsv", Category: forGridEngine, Usage: "check submitted jobs against the cluster's cards and the policy",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "policy", Value: true,
				Usage: "enforce the policy; --policy=false refuses only mistakes, and no job for a failure"},
			&cli.StringFlag{Name: "with", Usage: "show each job to the site's own JSV `FILE` first", TakesFile: true},
		},
		Action: func(c *cli.Context) error {
			return serveJSV(commonFlag(c, "config"),
				jsv.Options{WithoutPolicy: !c.Bool("policy"), With: c.String("with")})
		},
	}
}

func serveJSV(configPath string, options jsv.Options) error {
	debug.SetGCPercent(400) // its heap is tiny, and would be collected every few hundred jobs
	return jsv.Serve(os.Stdin, os.Stdout, config.Watch(configPath, commonDir()), os.Environ(), options)
}
