package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/config"
	"gpusensor/internal/jsv"
)

func jsvCommand() *cli.Command {
	return &cli.Command{
		Name: "jsv", Category: forGridEngine, Usage: "check submitted jobs against the policy",
		Action: func(c *cli.Context) error { return serveJSV(commonFlag(c, "config")) },
	}
}

func serveJSV(configPath string) error {
	return jsv.Serve(os.Stdin, os.Stdout, config.Watch(configPath, os.Environ()))
}
