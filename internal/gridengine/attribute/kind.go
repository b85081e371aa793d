package attribute

import (
	"math/bits"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/text"
)

// Mixed is the model of a host whose cards differ.
const Mixed = "mixed"

// ModelOf returns the card's name as a load value.
func ModelOf(d *gpu.Device) string { return string(text.AppendValue(nil, strings.TrimSpace(d.Name))) }

// CapabilityOf returns the compute capability in tenths: 86 for 8.6.
func CapabilityOf(d *gpu.Device) gpu.Reading[int] {
	return gpu.Reading[int]{
		Value: d.CapabilityMajor.Value*10 + d.CapabilityMinor.Value,
		Known: d.CapabilityMajor.Known && d.CapabilityMinor.Known,
	}
}

// MemoryOf returns the size that is printed on the box. That is the total rounded up to a GiB,
// after adding back the sixteenth that ECC takes from GDDR. HBM loses nothing, and neither
// has a card whose memory already rounds to a multiple of 8 GiB.
func MemoryOf(d *gpu.Device) gpu.Reading[uint64] {
	const gib, blackwellUltra = 1 << 30, 103
	roundUp := func(bytes uint64) uint64 { return (bytes + gib - 1) / gib * gib }
	size := roundUp(d.TotalBytes.Value)
	switch {
	case d.UsesHostMemory: // the firmware and the kernel keep up to an eighth of it
		if fitted := uint64(1) << bits.Len64(size-1); size >= fitted/8*7 && fitted > 0 {
			size = fitted
		}
	case CapabilityOf(d).Value == blackwellUltra && size > 256*gib:
		size = max(size, 288*gib) // the B300 shows 269 GiB of it
	case d.ECC && !hasHBM(d) && size%(8*gib) != 0:
		size = roundUp(d.TotalBytes.Value + d.TotalBytes.Value/15)
	}
	return gpu.Reading[uint64]{Value: size, Known: d.TotalBytes.Known}
}

func hasHBM(d *gpu.Device) bool {
	cc := CapabilityOf(d).Value
	return cc == 60 || cc == 70 || cc == 80 || cc == 90 || cc/10 == 10
}
