package confine

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyMountsInMemoryAreLookedAt(t *testing.T) {
	got := parseMountsInMemory(`25 1 0:5 / /dev rw shared:2 - devtmpfs udev rw
26 25 0:23 / /dev/shm rw - tmpfs tmpfs rw
27 1 0:50 / /home/alice/dev rw - nfs4 server:/dev rw
28 26 0:51 / /dev/shm/remote rw - fuse.sshfs tmpfs rw
`)
	if !maps.Equal(got, map[string]bool{"25": true, "26": true}) {
		t.Errorf("got %v", got)
	}
}

func TestDesktopIsKnownByItsSeat(t *testing.T) {
	users := t.TempDir()
	for uid, seats := range map[string]string{"1000": "seat0", "1001": ""} {
		if err := os.WriteFile(filepath.Join(users, uid), []byte("NAME=a\nSEATS="+seats+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for group, want := range map[Group]bool{
		"/user-1000.slice/user@1000.service":                   true,
		"/user-1001.slice/user@1001.service":                   false,
		"/user-1002.slice/user@1002.service":                   false,
		"/user-1000.slice/session-1.scope/gpusensor.a.b@login": false,
	} {
		if got := group.hasDesktop(users); got != want {
			t.Errorf("%s: got %t", group, got)
		}
	}
}
