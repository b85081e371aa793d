package loadsensor

import (
	"cmp"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/sys/wait"
)

// fileWatch reads the sensor's files in the background, since they may be on a file server that hangs.
type fileWatch struct {
	wait.Background
	// These belong to the background work.
	watcher     *config.Watcher
	config      *config.Config
	configError error
	siteFile    siteFile
	launcher    string

	latest atomic.Pointer[files]
}

// files is what one look at them found.
type files struct {
	// config is the same pointer until it has been read anew.
	config      *config.Config
	configError error
	siteFile    siteFile
	hasLauncher bool
}

// filesTimeout keeps within the second that execd waits for a report.
const filesTimeout = 800 * time.Millisecond

func watchFiles(options Options, k *keeper) *fileWatch {
	program, _ := os.Executable()
	w := &fileWatch{
		watcher: config.Watch(options.Config, options.Env.CommonDir()), launcher: cluster.LauncherOf(program),
		siteFile: siteFile{commonDir: options.Env.CommonDir()},
	}
	if k.hasState {
		w.siteFile.host = k.host.Name()
	}
	return w
}

// read returns nil while the files do not answer.
func (w *fileWatch) read(timeout time.Duration) *files {
	if late := w.latest.Swap(nil); late != nil {
		return late
	}
	w.Start(timeout, func() {
		if w.watcher.Changed() || w.configError != nil {
			loaded, err := w.watcher.Load()
			w.config, w.configError = &loaded, err
		}
		w.siteFile.reload()
		w.latest.Store(&files{w.config, w.configError, w.siteFile, unix.Access(w.launcher, unix.X_OK) == nil})
	})
	return w.latest.Swap(nil)
}

// reload takes over what has changed in the files.
func (s *Sensor) reload() {
	timeout := filesTimeout
	if !s.loaded {
		timeout = 5 * time.Second
	}
	found := s.files.read(timeout)
	if found == nil && !s.hung {
		s.keeper.host.Log("the configuration or the site file does not answer, so the last good settings stay in force")
	}
	if s.hung = found == nil; s.hung {
		return
	}
	s.loaded, s.siteFile, s.hasLauncher = true, found.siteFile, found.hasLauncher
	if found.config == s.takenConfig {
		return
	}
	s.takenConfig = found.config
	if s.configError = found.configError; s.configError == nil {
		s.configError = s.takeConfig(*found.config)
	}
	s.configureSource()
}

// takeConfig takes over each section that is valid. A broken jobs section is no error of the sensor's.
func (s *Sensor) takeConfig(loaded config.Config) error {
	s.config = loaded
	jobs, jobsError := loaded.Jobs()
	if s.badJobSettings = jobsError != nil; jobsError == nil {
		s.jobs = jobSettings{
			loaded.Consumable, jobs.Confine == config.ConfineOrRefuse, jobs.Confine.IsWaived(),
			jobs.Confine == config.ConfineNever,
		}
		s.keeper.shares.end = jobs.OverShare.End
	}
	settings, err := loaded.Sensor()
	if err == nil {
		s.settings = settings
	}
	return err
}

func (s *Sensor) configureSource() {
	s.source.Replay = cmp.Or(s.replay, s.config.Replay)
	s.source.Options = driver.Options{Timeouts: driver.Timeouts(s.settings.Timeouts()), Residents: s.settings.Residents}
}

// site returns the one that is in force.
func (s *Sensor) site() site.Site {
	inventory := s.keeper.inventory
	if !s.loaded && inventory.Site != nil {
		return *inventory.Site
	}
	return s.siteFile.site(cmp.Or(s.config.Consumable, inventory.Consumable, config.DefaultConsumable))
}
