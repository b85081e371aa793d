package setup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/text"
)

const (
	unitDir        = "/etc/systemd/system"
	systemdTimeout = 30 * time.Second
)

// TimerOf returns this host's, which is to run the program at that path.
func TimerOf(env cell.Env, program string) *plan.Timer {
	cellDir := filepath.Dir(env.CommonDir())
	t := &plan.Timer{Env: []string{"SGE_ROOT=" + filepath.Dir(cellDir), "SGE_CELL=" + filepath.Base(cellDir)}}
	for _, name := range []string{"SGE_QMASTER_PORT", "SGE_ARCH"} {
		if value := env.Get(name); value != "" {
			t.Env = append(t.Env, name+"="+value)
		}
	}
	if os.Geteuid() != 0 || !file.Exists("/run/systemd/system") || !file.Exists(program) || !mayWrite(unitDir) {
		return t
	}
	t.Units = filepath.Join(unitDir, "gpusensor-tend")
	if name := filepath.Base(cellDir); name != "default" {
		t.Units += "-" + string(text.AppendName(nil, name))
	}
	target, _ := os.Readlink(t.Units + ".timer")
	link := filepath.Join(unitDir, "timers.target.wants", filepath.Base(t.Units)+".timer")
	if t.IsMasked = target == os.DevNull; file.Exists(link) {
		service, _ := os.ReadFile(t.Units + ".service")
		t.Service = string(service)
	}
	return t
}

func (r Runner) changeTimer(ctx context.Context, c plan.Change) error {
	systemctl := func(args ...string) error {
		_, err := cell.Env(r.Cluster.Env).Run(ctx, systemdTimeout, "systemctl", args...)
		return err
	}
	service, timer := c.Object+".service", c.Object+".timer"
	if c.After == "" {
		if err := systemctl("disable", "--now", filepath.Base(timer)); err != nil {
			return err
		}
		return errors.Join(file.Remove(timer), file.Remove(service), systemctl("daemon-reload"))
	}
	write := func(path, content string) error {
		return renameio.WriteFile(path, []byte(content), 0o644, renameio.WithTempDir(unitDir), renameio.IgnoreUmask())
	}
	if err := errors.Join(write(service, c.After), write(timer, plan.TimerUnit)); err != nil {
		return err
	}
	return systemctl("enable", "--now", filepath.Base(timer))
}
