package tend

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"gpusensor/internal/admin/events"
)

func TestRefusedAddressKeepsNobodyElseFromTheirMail(t *testing.T) {
	mailer := filepath.Join(t.TempDir(), "mailer")
	if err := os.WriteFile(mailer, []byte("#!/bin/sh\n[ $3 != gone ] && echo $3 >>$0.sent\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	r := round{ctx: t.Context(), observed: &events.Observation{Cell: events.Cell{Mailer: mailer}}}
	for _, to := range []string{"gone", "-option", "alice", "gone", "bob"} {
		if err := r.mail(to, "subject", "text"); (err == nil) != (to == "alice" || to == "bob") {
			t.Errorf("to %s: %v", to, err)
		}
	}
	if r.mailWaste = time.Minute; r.mail("carol", "subject", "text") == nil {
		t.Error("a mailer that hangs is tried for everybody")
	}
	if sent, _ := os.ReadFile(mailer + ".sent"); string(sent) != "alice\nbob\n" {
		t.Errorf("sent to %q", sent)
	}
}
