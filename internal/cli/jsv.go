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
		Name: "jsv", Category: forGridEngine, Usage: "check submitted jobs against the policy",
		Action: func(c *cli.Context) error { return serveJSV(commonFlag(c, "config")) },
	}
}

func serveJSV(configPath string) error {
	debug.SetGCPercent(400) // its heap is tiny, and would be collected every few hundred jobs
	return jsv.Serve(os.Stdin, os.Stdout, config.Watch(configPath, commonDir()), os.Environ())
}
