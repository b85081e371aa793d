package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"gpusensor/qconf"
)

func TestSubmitAndAdminHostsInGroups(t *testing.T) {
	dir := t.TempDir()
	const script = "#!/bin/sh\ncase $* in -sh) echo master;; -ss) echo login; echo @gpus;; '-shgrp_resolved @gpus') echo node01 node02;; esac\n"
	if err := os.WriteFile(filepath.Join(dir, "qconf"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	access, err := Client{Client: qconf.Client{Env: []string{"PATH=" + dir}}}.Access(t.Context())
	if err != nil || !access.MayRunQstat("node02") || !access.MayRunQstat("login") || access.IsAdmin("node02") || access.MayRunQstat("node03") {
		t.Errorf("got %+v, %v", access, err)
	}
}
