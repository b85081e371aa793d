package kernellog

import (
	"fmt"
	"testing"

	"gpusensor/gpu"
)

func TestXIDsAmongOtherRecords(t *testing.T) {
	for record, want := range map[string]string{
		"4,812,90210,-;NVRM: Xid (PCI:0000:3B:00): 79, pid='<unknown>', GPU has fallen off the bus.\n": "812 0000:3b:00.0 79",
		"4,7,1,-,caller=T9;NVRM: Xid (PCI:0009:01:00 GPU-I:05): 119, Timeout waiting for RPC\n":        "7 0009:01:00.0 119 5",
		"4,7,1,-;NVRM: Xid (PCI:0000:83:00 GPU-I:02 GPU-CI:01): 31, pid=1\n":                           "7 0000:83:00.0 31 2 1",
		"4,8,1,-;NVRM: Xid (0000:03:00): 13, Graphics Exception\n":                                     "8 0000:03:00.0 13",
		"6,9,1,-;audit: name=\"NVRM: Xid (PCI:0000:3b:00): 79,\"\n":                                    "",
		"6,10,1,-;NVRM: Xid (PCI:[4711]: segfault at 0\n":                                              "",
		" DEVICE=+pci:0000:3b:00.0\n":                                                                  "",
	} {
		var found []XID
		if sequence, message, ok := parseRecord([]byte(record)); ok {
			found = appendXID(nil, sequence, message)
		}
		got := ""
		for _, x := range found {
			got += fmt.Sprint(x.Sequence, " ", x.BusID, " ", x.Code)
			for _, id := range []gpu.Reading[int]{x.Part.GPUInstance, x.Part.ComputeInstance} {
				if id.Known {
					got += fmt.Sprint(" ", id.Value)
				}
			}
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", record, got, want)
		}
	}
}
