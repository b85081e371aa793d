package source

import (
	"fmt"
	"io"
	"strconv"

	"gopkg.in/yaml.v3"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/yamlfile"
)

// MaxGPUs is the number of GPUs that the driver's device nodes can tell apart.
const MaxGPUs = 254

// Recording is a recorded host.
type Recording struct {
	Version int `yaml:"version"`
	// Origin is "recorded", or "synthetic" for a file that was written by other means.
	Origin       string `yaml:"origin"`
	gpu.Snapshot `yaml:",inline"`
	CPUs         cpus.Topology `yaml:"cpus,omitempty"`
}

// Write writes the host in the current format.
func (r Recording) Write(out io.Writer) error {
	r.Version = 1
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(r); err != nil {
		return err
	}
	return encoder.Close()
}

// ReadRecording reads a recorded host.
func ReadRecording(path string) (Recording, error) {
	const howToFix = "make a recording with gpusensor record"
	file, err := yamlfile.Read(path)
	if err != nil {
		return Recording{}, err
	}
	var host Recording
	if err := yamlfile.Decode(file, &host); err != nil {
		return Recording{}, hint.With(err, howToFix)
	}
	if !file.Has("gpus") {
		return Recording{}, hint.Errorf(howToFix, "%s is not a recorded host: it has no list of gpus", path)
	}
	if len(host.Devices) > MaxGPUs {
		return Recording{}, file.Errorf([]string{"gpus"}, "more GPUs than the limit of %d", MaxGPUs)
	}
	if err := host.CPUs.Check(); err != nil {
		return Recording{}, file.Errorf([]string{"cpus"}, "%v", err)
	}
	seen := map[string]bool{}
	for i, d := range host.Devices {
		at := []string{"gpus", strconv.Itoa(i)}
		if d.UUID != "" && seen[d.UUID] {
			return Recording{}, file.Errorf(at, "GPU %d has the uuid of another; give each its own", i)
		}
		seen[d.UUID] = true
		for _, links := range []int{len(d.NVLinks), len(d.PCIe)} {
			if links != 0 && links != len(host.Devices) {
				return Recording{},
					file.Errorf(at, "nvlinks and pcie need one entry for each of the %d GPUs", len(host.Devices))
			}
		}
		if err := checkProcessBytes(d.Processes, d.ProcessBytes); err != nil {
			return Recording{}, file.Errorf(at, "%v", err)
		}
	}
	if err := checkInstances(file, host.Snapshot); err != nil {
		return Recording{}, err
	}
	return host, nil
}

func checkProcessBytes(processes gpu.Reading[[]int], bytes []uint64) error {
	if len(bytes) != 0 && len(bytes) != len(processes.Value) {
		return fmt.Errorf("process_bytes needs one entry for each of the %d processes", len(processes.Value))
	}
	return nil
}

// Topology returns the CPUs of the recorded host at path or, if that is empty or has none,
// those of this machine.
func Topology(path string) (cpus.Topology, error) {
	if path != "" {
		if host, err := ReadRecording(path); err != nil || host.CPUs.Cores != nil {
			return host.CPUs, err
		}
	}
	return cpus.Local()
}
