package cli

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/loadsensor"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/memory"
)

func runSensor(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, "unknown command %q", c.Args().First())
	}
	if replay := c.String("replay"); replay != "" {
		if _, err := source.ReadRecording(replay); err != nil {
			return err
		}
	}
	memory.KeepSmall()
	spoolDir := execdsSpool()
	if spoolDir != "" {
		_ = os.Mkdir(config.LogDir, 0o755) // tells packaging/removal.sh, even after a reboot, that execd runs the program
	}
	examiner := doctor.HostExaminer{Config: c.String("config"), Replay: c.String("replay"), Path: ownPath()}
	loadSensor := loadsensor.New(loadsensor.Options{
		Config: c.String("config"), Replay: c.String("replay"), RunDir: state.RunDir, Spool: spoolDir,
		Name: os.Getenv("HOST"), Env: os.Environ(), Examine: examiner.Examine,
	})
	defer loadSensor.Close()
	var trimmer memory.Trimmer
	return attribute.Serve(os.Stdin, os.Stdout, hostName(), func() attribute.Report {
		trimmer.Step()
		return loadSensor.Report()
	})
}

// execdsSpool returns the spool directory if this is the sensor that execd runs, and else "".
func execdsSpool() spool.Dir {
	dir, _ := os.Getwd()
	if os.Geteuid() != 0 || !spool.Is(dir) {
		return ""
	}
	return spool.Dir(dir)
}

// hostName prefers $HOST, in which execd gives the name that Grid Engine knows.
func hostName() string {
	name, _ := os.Hostname()
	return cmp.Or(os.Getenv("HOST"), name, "localhost")
}
