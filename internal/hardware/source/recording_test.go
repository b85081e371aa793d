package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRecordingThatNoDriverCouldGiveIsRefused(t *testing.T) {
	const sound = `version: 1
caps_major: 508
gpus:
  - uuid: GPU-a
    mig: true
    processes: [5, 6]
    process_bytes: [1, 2]
    mig_instances:
      - {uuid: MIG-a, profile: 1g.10gb+me, gpu_instance: 1, cap_minors: [12, 13]}
      - {uuid: MIG-b, profile: 1c.3g.40gb, gpu_instance: 2, processes: [5], process_bytes: [1]}
`
	read := func(content string) error {
		path := filepath.Join(t.TempDir(), "host")
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := ReadRecording(path)
		return err
	}
	want(t, read(sound), nil)
	for _, c := range []struct{ old, replacement, refusal string }{
		{"508", "0", "host:2: caps_major must be"},
		{"508", "4096", "host:2: caps_major must be"},
		{"mig: true", "mig: false", "needs mig: true"},
		{"[1, 2]", "[1]", "each of the 2 processes"},
		{"[1]", "[1, 2]", "host:10: instance 1 of GPU 0: process_bytes"},
		{"MIG-b", "MIG-a", "uuid of another"},
		{"MIG-b", "GPU-a", "uuid of another"},
		{"uuid: MIG-b,", "", "needs a uuid"},
		{"1c.3g.40gb", "1g.10gb=1", "needs a profile"},
		{"gpu_instance: 2", "gpu_instance: 1", "its own pair"},
		{"gpu_instance: 2", "gpu_instance: -1", "negative"},
		{"[12, 13]", "[12]", "cap_minors needs two"},
		{"[12, 13]", "[12, -1]", "cap_minors needs two"},
		{"mig_instances:\n", "mig_instances:\n" + strings.Repeat("      - {}\n", maxInstances), "limit of 120"},
	} {
		wantError(t, read(strings.Replace(sound, c.old, c.replacement, 1)), false, c.refusal)
	}
}
