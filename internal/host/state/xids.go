package state

import (
	"fmt"
	"slices"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/file"
)

// XID is an error that a card has raised, known by NVIDIA's number for it.
type XID struct {
	driver.XID
	// Hardware says that it takes the card out of service.
	Hardware bool
	// Sequence is its place in the kernel's log; 0 for one that came as an event.
	Sequence uint64
}

// Classify marks an XID as a hardware fault if its code is among hardware, or is 0, which
// stands for a card that has become unavailable.
func Classify(raised driver.XID, hardware []int) XID {
	return XID{XID: raised, Hardware: raised.Code == 0 || slices.Contains(hardware, raised.Code)}
}

// Drain returns the drain for a hardware XID.
func (x XID) Drain() Drain {
	return Drain{UUID: x.UUID, Index: x.Index, XID: x.Code, Unavailable: x.Code == 0}
}

func (x XID) String() string {
	switch {
	case x.Code == 0:
		return fmt.Sprintf("GPU %d became unavailable, as with XID 79, 119 or 120", x.Index)
	case x.Hardware:
		return fmt.Sprintf("GPU %d raised hardware XID %d", x.Index, x.Code)
	}
	return fmt.Sprintf("GPU %d raised XID %d%s", x.Index, x.Code, meaningOf(x.Code))
}

// From NVIDIA's catalogue of XIDs.
const (
	remapFailedXID = 64
	// companionXID only comes along with another.
	companionXID = 154
)

// meaningOf ends a sentence about an XID. Of most, the catalogue does not say whose fault they are.
func meaningOf(code int) string {
	if attribute.IsProgramsXID(code) {
		return ", which usually comes from the program and not from the card"
	}
	switch code {
	case 63, 92, 94, 171, 172:
		return ", an error in the card's memory"
	case 144, 145, 146, 147, 148, 149, 150:
		return ", an error of the card's NVLink"
	}
	return ""
}

// FromKernelLog classifies logged XIDs and finds their cards. It drops those of unknown cards.
func (i Inventory) FromKernelLog(logged []kernellog.XID, hardware []int) (xids []XID) {
	for _, message := range logged {
		if index := slices.Index(i.BusIDs, message.BusID); index >= 0 && index < len(i.UUIDs) {
			x := Classify(driver.XID{
				UUID: i.UUIDs[index], Index: index, Code: message.Code, Part: message.Part,
			}, hardware)
			x.Sequence = message.Sequence
			xids = append(xids, x)
		}
	}
	return xids
}

// The sensor and the hooks all read the kernel's log, and share a mark of how far it has been
// handled. So no XID is missed between reports, and none drains a card again after resume.

// UnhandledXIDs returns the logged XIDs that come after the mark. The first reader since boot
// gets none and sets the mark at end, because the cards may have been reset in the meantime.
func (h Host) UnhandledXIDs(old []kernellog.XID, end uint64) []kernellog.XID {
	mark, found, _ := file.ReadState[uint64](h.path(kernelLogFile))
	if !found {
		_ = file.WriteState(h.path(kernelLogFile), end)
		return nil
	}
	return slices.DeleteFunc(old, func(x kernellog.XID) bool { return x.Sequence <= mark })
}

// NoteXIDs drains the cards that have a hardware fault, and notes each XID for the jobs that
// hold its card, or the MIG instance that it names. The caller holds the lock, and may repeat the call after an error.
func (h Host) NoteXIDs(xids []XID) error {
	if len(xids) == 0 {
		return nil
	}
	mark, _, _ := file.ReadState[uint64](h.path(kernelLogFile))
	live, _, _ := grant.List(h.Spool)
	faults, _, _ := file.ReadState[[]Drain](h.path(xidsFile))
	newMark := mark
	var fresh []XID
	for _, x := range xids {
		if x.Sequence != 0 && x.Sequence <= mark {
			continue
		}
		newMark, fresh = max(newMark, x.Sequence), append(fresh, x)
		if x.Hardware {
			if err := h.drainForFault(x); err != nil {
				return err
			}
		}
		if x.Hardware && x.Code == remapFailedXID {
			if err := h.addDrain(h.manualDrainsFile(), remapDrain(x.UUID, x.Index)); err != nil {
				return err
			}
		}
		for _, g := range live {
			if g.HoldsPart(x.UUID, x.Part) && (x.Code != companionXID || x.Hardware) {
				h.noteCardIncidents(g.JobID, x.Hardware, CardIncident{x.Index, x.String()})
			}
		}
	}
	if fresh != nil {
		h.countXIDs(fresh, faults, time.Now())
	}
	if newMark == mark {
		return nil
	}
	return file.WriteState(h.path(kernelLogFile), newMark)
}

// drainForFault drains the card. An earlier fault's XID is kept, as the likelier cause.
func (h Host) drainForFault(x XID) error {
	faults, _, _ := file.ReadState[[]Drain](h.path(xidsFile))
	saysAsMuch := func(d Drain) bool {
		return d.UUID == x.UUID && d.Index == x.Index && (d.XID != 0 || x.Code == 0)
	}
	if slices.ContainsFunc(faults, saysAsMuch) {
		return nil
	}
	if err := h.addDrain(h.path(xidsFile), x.Drain()); err != nil {
		return fmt.Errorf("%v, but cannot be drained: %w", x, err)
	}
	h.Logf("%v and is drained until gpusensor resume %d (%s)", x, x.Index, x.UUID)
	return nil
}
