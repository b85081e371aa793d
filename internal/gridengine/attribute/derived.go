package attribute

import (
	"gpusensor/gpu"
)

// NVML has no call for most of what cudaGetDeviceProperties returns, but those figures
// follow from the compute capability.

// knownArchitecture reports whether NVIDIA's published figures are known to hold for the card.
// A newer architecture gets none of them rather than a guess.
func knownArchitecture(d *gpu.Device) bool {
	cc := CapabilityOf(d)
	return cc.Known && cc.Value >= 30 && cc.Value <= 121
}

// fixedFigure reads a figure that is the same for every known architecture.
func fixedFigure(figure int) func(*gpu.Device) value {
	return func(d *gpu.Device) value { return number(figure).when(knownArchitecture(d)) }
}

func registersPerBlock(d *gpu.Device) value {
	switch CapabilityOf(d).Value {
	case 32, 53, 62:
		return number(32768)
	}
	return number(65536).when(knownArchitecture(d))
}

func multiprocessors(d *gpu.Device) value {
	var coresPerSM int
	switch CapabilityOf(d).Value {
	case 30, 32, 35, 37:
		coresPerSM = 192
	case 60, 70, 72, 75, 80:
		coresPerSM = 64
	case 50, 52, 53, 61, 62, 86, 87, 89, 90, 100, 101, 103, 110, 120, 121:
		coresPerSM = 128
	default:
		return value{}
	}
	return number(d.Cores.Value / coresPerSM).when(d.Cores.Known && !d.MIG)
}

func integrated(d *gpu.Device) value {
	switch CapabilityOf(d).Value {
	case 32, 53, 62, 72, 87, 110, 121:
		return boolean(true)
	}
	return boolean(d.UsesHostMemory).when(d.UsesHostMemory || knownArchitecture(d))
}

func clockRate(d *gpu.Device) value {
	return number(d.MaxClockMHz.Value * 1000).when(d.MaxClockMHz.Known)
}

func globalMemory(d *gpu.Device) value {
	isKnown := d.TotalBytes.Known && d.ReservedBytes <= d.TotalBytes.Value
	return number(d.TotalBytes.Value - d.ReservedBytes).when(isKnown)
}

func nominalMemory(d *gpu.Device) value { return reading(MemoryOf(d)) }
