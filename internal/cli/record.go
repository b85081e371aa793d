package cli

import (
	"bytes"
	"os"

	"github.com/google/renameio/v2"
	"github.com/urfave/cli/v2"

	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
)

func recordCommand() *cli.Command {
	return &cli.Command{
		Name: "record", Usage: "save this host's GPUs and CPUs for --replay, to FILE or standard output", ArgsUsage: "[FILE]",
		Action: func(c *cli.Context) error {
			if c.NArg() > 1 {
				return usageError(c, "record takes one file at most")
			}
			host, err := recordHost(c)
			if err != nil {
				return err
			}
			if path := c.Args().First(); path != "" && path != "-" {
				return saveRecording(host, path)
			}
			return host.Write(os.Stdout)
		},
	}
}

// recordHost returns this host, or the one that is replayed.
func recordHost(c *cli.Context) (source.Recording, error) {
	loaded, settings, err := loadSensorConfig(c)
	if err != nil {
		return source.Recording{}, err
	}
	if loaded.Replay != "" {
		return source.ReadRecording(loaded.Replay)
	}
	options := driverOptions(settings)
	options.Links = true
	topology, err := cpus.Local()
	return source.Recording{Origin: "recorded", Snapshot: source.Once("", options), CPUs: topology}, err
}

// saveRecording replaces only an earlier recording, so that a slip cannot cost another file.
func saveRecording(host source.Recording, path string) error {
	if _, err := os.Lstat(path); err == nil {
		if _, err := source.ReadRecording(path); err != nil {
			return hint.Errorf("name another file, or remove this one", "%s exists and is not a recorded host", path)
		}
	}
	var content bytes.Buffer
	if err := host.Write(&content); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, content.Bytes(), 0o644); err != nil {
		return hint.Errorf("name a file in a directory that you can write to", "cannot write %s: %w", path, err)
	}
	return nil
}
