package cli

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/driver"
	"gpusensor/internal/monitor"
	"gpusensor/internal/recording"
	"gpusensor/sensor"
)

func runSensor(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, "unknown command %q", c.Args().First())
	}
	if replay := c.String("replay"); replay != "" {
		if _, err := recording.Read(replay); err != nil {
			return err
		}
	}
	driver.KeepSmall()
	m := monitor.New(c.String("config"), c.String("replay"), os.Environ())
	defer m.Close()
	return sensor.Serve(os.Stdin, os.Stdout, hostName(), m.Report)
}

// hostName prefers $HOST, in which execd gives the name that Grid Engine knows.
func hostName() string {
	name, _ := os.Hostname()
	return cmp.Or(os.Getenv("HOST"), name, "localhost")
}
