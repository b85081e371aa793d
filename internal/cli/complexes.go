package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/config"
	"gpusensor/internal/hardware/source"
	"gpusensor/qconf"
	"gpusensor/sensor"
)

func complexesCommand() *cli.Command {
	return &cli.Command{
		Name: "complexes", Usage: "print the sensor's complexes in qconf's format",
		Flags: []cli.Flag{devicesFlag("8")},
		Action: func(c *cli.Context) error {
			_, settings, err := loadSensorConfig(c)
			if err != nil {
				return err
			}
			_, err = fmt.Print(qconf.ComplexList{Rows: wantedComplexes(c, settings).Definitions(nil)})
			return err
		},
	}
}

func installComplexesCommand() *cli.Command {
	return &cli.Command{
		Name: "install-complexes", Usage: "add the sensor's complexes to the cluster",
		Flags: append(changeFlags(), devicesFlag(mostReported),
			switchFlag("force", "replace definitions that differ")),
		Action: func(c *cli.Context) error {
			_, settings, err := loadSensorConfig(c)
			if err != nil {
				return err
			}
			return newRunner(c).InstallComplexes(c.Context, wantedComplexes(c, settings))
		},
	}
}

const mostReported = "the most that a host reports, at least 8"

func devicesFlag(defaultText string) cli.Flag {
	return &cli.IntFlag{Name: "devices", Usage: "define complexes for `N` GPUs a host",
		DefaultText: defaultText, Base: 10,
		Action: func(c *cli.Context, n int) error {
			if n < 1 || n > source.MaxGPUs {
				return usageError(c, "--devices must be between 1 and %d, not %d", source.MaxGPUs, n)
			}
			return nil
		}}
}

func wantedComplexes(c *cli.Context, settings config.Sensor) plan.Complexes {
	return plan.Complexes{
		Devices: c.Int("devices"), Attributes: sensor.Options(settings.Groups()), Force: c.Bool("force"),
	}
}
