package qconf

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// fakeClient returns a Client whose qconf is a shell script.
func fakeClient(t *testing.T, script string) Client {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "qconf"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
	return Client{Env: []string{"PATH=" + dir + ":/usr/bin:/bin"}}
}

// wantFailure wants an error that matches kind and no other. A nil kind matches none.
func wantFailure(t *testing.T, client Client, kind error) {
	t.Helper()
	_, err := client.Complexes(t.Context())
	if err == nil {
		t.Fatalf("got no error, want %v", kind)
	}
	for _, candidate := range []error{ErrProgramNotFound, ErrTimeout, ErrUnreachable, ErrHostDenied, ErrNotManager} {
		if got, want := errors.Is(err, candidate), errors.Is(kind, candidate); got != want {
			t.Errorf("errors.Is(%q, %q) is %v", err, candidate, got)
		}
	}
}

func TestRefusalsCanBeToldApart(t *testing.T) {
	for message, kind := range map[string]error{
		`error: commlib error: got select error (Connection refused)`: ErrUnreachable,
		`denied: host "node01" is no admin host`:                      ErrHostDenied,
		`denied: host "node01" is neither submit nor admin host`:      ErrHostDenied,
		`denied: "alice" must be manager for this operation`:          ErrNotManager,
		`error: invalid option argument`:                              nil,
	} {
		wantFailure(t, fakeClient(t, "echo '"+message+"' >&2; exit 1"), kind)
	}
}

func TestHangingQconfTimesOut(t *testing.T) {
	client := fakeClient(t, "exec sleep 600")
	client.Timeout = 50 * time.Millisecond
	wantFailure(t, client, ErrTimeout)
}

func TestMissingQconf(t *testing.T) {
	for _, path := range []string{"/usr/bin/qconf", "/usr/sbin/qconf"} {
		if _, err := os.Stat(path); err == nil {
			t.Skipf("%s is found whatever PATH says", path)
		}
	}
	wantFailure(t, Client{Env: []string{"PATH=" + t.TempDir()}}, ErrProgramNotFound)
}

func TestIncompleteListIsAnError(t *testing.T) {
	for _, output := range []string{``, `arch a STRING == YES NO NONE 0\n`, `slots s INT <= YES YES 1 10`} {
		wantFailure(t, fakeClient(t, "printf '"+output+"'"), nil)
	}
}
