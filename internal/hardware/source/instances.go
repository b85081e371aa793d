package source

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver/caps"
	"gpusensor/internal/sys/yamlfile"
)

// maxInstances is the number of instances of a card that the driver's device nodes can tell apart.
const maxInstances = 15 * 8

// checkInstances refuses MIG instances that no driver could have reported.
func checkInstances(file *yamlfile.File, host gpu.Snapshot) error {
	if major := host.CapsMajor; major.Known && (major.Value < 1 || major.Value >= 1<<caps.MajorBits) {
		return file.Errorf([]string{"caps_major"}, "caps_major must be from 1 to %d", 1<<caps.MajorBits-1)
	}
	seen := map[string]bool{}
	for _, d := range host.Devices {
		seen[d.UUID] = true
	}
	for i, d := range host.Devices {
		at := []string{"gpus", strconv.Itoa(i), "mig_instances"}
		if len(d.Instances) > 0 && !d.MIG {
			return file.Errorf(at, "GPU %d has mig_instances, so it needs mig: true", i)
		}
		if len(d.Instances) > maxInstances {
			return file.Errorf(at, "more MIG instances than the limit of %d", maxInstances)
		}
		for n, instance := range d.Instances {
			err := checkInstance(instance, d.Instances[:n])
			if err == nil && seen[instance.UUID] {
				err = errors.New("it has the uuid of another; give each its own")
			}
			if err != nil {
				return file.Errorf(append(at, strconv.Itoa(n)), "instance %d of GPU %d: %v", n, i, err)
			}
			seen[instance.UUID] = true
		}
	}
	return nil
}

func checkInstance(instance gpu.Instance, earlier []gpu.Instance) error {
	sameIDs := func(other gpu.Instance) bool {
		return other.GPUInstance == instance.GPUInstance && other.ComputeInstance == instance.ComputeInstance
	}
	badMinor := func(minor int) bool { return minor < 0 || minor >= 1<<caps.MinorBits }
	switch {
	case instance.UUID == "":
		return errors.New("it needs a uuid")
	case !isProfile(instance.Profile):
		return errors.New("it needs a profile such as 1g.10gb, 1g.10gb+me or 1c.3g.40gb")
	case instance.GPUInstance < 0 || instance.ComputeInstance < 0:
		return errors.New("gpu_instance and compute_instance cannot be negative")
	case slices.ContainsFunc(earlier, sameIDs):
		return errors.New("it has the gpu_instance and compute_instance of another; give each its own pair")
	case len(instance.CapMinors) != 0 && len(instance.CapMinors) != 2,
		slices.ContainsFunc(instance.CapMinors, badMinor):
		return fmt.Errorf("cap_minors needs two numbers from 0 to %d", 1<<caps.MinorBits-1)
	}
	return checkProcessBytes(instance.Processes, instance.ProcessBytes)
}

// The pattern is compiled on first use, so that a hook does not pay for it at its start.
var profilePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d+c\.)?\d+g\.\d+gb([+-][\w.,+-]+)?$`)
})

func isProfile(name string) bool { return profilePattern().MatchString(name) }
