// Command gpusensor makes NVIDIA GPUs a first-class resource in Grid Engine.
package main

import (
	"os"

	"gpusensor/internal/cli"
)

// version is set by the Makefile and names the commit.
var version = "unknown (not built with make)"

func main() {
	os.Exit(cli.Run(os.Args, version))
}
