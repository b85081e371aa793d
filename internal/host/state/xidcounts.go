package state

import (
	"maps"
	"slices"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/sys/file"
)

// XIDCounts are by the UUID of the card, and have the latest first. They outlast a reboot, which often
// follows an XID before anyone has heard of that.
type XIDCounts map[string][]attribute.XIDCount

const (
	// mostXIDCodes fit in a load value.
	mostXIDCodes = 32
	// sameFault is how long after the kernel's log the sensor may still get the driver's event for one XID.
	sameFault = 2 * time.Minute
)

func (h Host) xidCountsFile() string { return h.Spool.Path("gpusensor.xids") }

// XIDCounts returns none if their file is damaged.
func (h Host) XIDCounts() XIDCounts {
	counts, _, _ := file.ReadState[XIDCounts](h.xidCountsFile())
	return counts
}

// countXIDs takes the drains for faults that the cards had before them. The caller holds the lock.
func (h Host) countXIDs(xids []XID, faults []Drain, now time.Time) {
	counts := XIDCounts{}
	maps.Copy(counts, h.XIDCounts())
	for _, x := range xids {
		counted := attribute.XIDCount{Code: x.Code}
		isIt := func(other attribute.XIDCount) bool { return other.Code == x.Code }
		if i := slices.IndexFunc(counts[x.UUID], isIt); i >= 0 {
			counted = counts[x.UUID][i]
		}
		isDrained := slices.ContainsFunc(faults, func(d Drain) bool { return d.UUID == x.UUID })
		if x.Hardware {
			faults = append(faults, x.Drain())
		}
		if x.Code == 0 || x.UUID == "" || x.Hardware && isDrained && now.Sub(counted.Last) < sameFault {
			continue
		}
		counted.Count, counted.Last = counted.Count+1, now.Truncate(time.Second)
		others := slices.DeleteFunc(counts[x.UUID], isIt)
		counts[x.UUID] = slices.Insert(others[:min(len(others), mostXIDCodes-1)], 0, counted)
	}
	if err := h.Spool.AsOwner(func() error { return file.WriteState(h.xidCountsFile(), counts) }); err != nil {
		h.Logf("XIDs cannot be counted: %v", err)
	}
}
