package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

func (d *doctor) checkConfiguration() {
	d.section("configuration")
	var err error
	if d.config, err = config.Load(d.Config, cell.Env(d.Cluster.Env).CommonDir()); err != nil {
		d.failed(err, "edit it, then: gpusensor check-config")
		d.configBroken = true
		return
	}
	for _, err := range ConfigErrors(d.config) {
		d.failed(err, "edit it, then: gpusensor check-config")
	}
	for _, path := range []string{d.config.File.Path, d.config.Replay} {
		if path != "" {
			d.checkWriters(path)
		}
	}
	d.config.Replay = cmp.Or(d.Replay, d.config.Replay)
	if d.config.Replay != "" {
		d.note("the recorded host %s stands in for the driver", d.config.Replay)
	}
}

func driverRemedy(code int) string {
	switch code {
	case driver.CodeBadInput:
		return "gpusensor doctor"
	case driver.CodeTimeout:
		return "dmesg | grep NVRM; a driver that stays hung needs a reboot"
	case driver.CodeNoLibrary:
		return "install NVIDIA's driver, then: ldconfig"
	case driver.CodeNotLoaded:
		return "modprobe nvidia"
	}
	return "nvidia-smi; dmesg | grep NVRM; after a driver upgrade, reboot"
}

func (d *doctor) checkHost(f facts) {
	here, notAnnounced := state.Open(d.RunDir)
	name, _ := os.Hostname()
	expectsGPUs := notAnnounced == nil && here.HasHadGPUs() ||
		slices.ContainsFunc(f.offers, func(o site.Offer) bool { return cluster.SameHost(o.Host, name) && o.HasGPUs() })
	settings, _ := d.config.Sensor()
	start := time.Now()
	snapshot := source.Once(d.config.Replay, driver.Options{Timeouts: driver.Timeouts(settings.Timeouts())})
	took := time.Since(start)

	d.section("this host's GPUs")
	switch {
	case driver.Absent(snapshot) && !expectsGPUs:
		d.note("none (%s)", cmp.Or(snapshot.Fault.Text, "the driver finds none"))
		return
	case len(snapshot.Devices) == 0:
		d.problem(driverRemedy(snapshot.Fault.Code), "the driver cannot be used: %s", cmp.Or(snapshot.Fault.Text, "it finds no GPU"))
	case took >= driver.SlowStart:
		d.problem("keep the driver loaded with nvidia-persistenced, or: nvidia-smi -pm 1",
			"the driver takes %.1f s to start, so a qrsh without -now n can end without a word", took.Seconds())
	}
	if err := here.CheckRoom(); err != nil {
		d.failed(err, "")
	}
	bookings, err := here.BookingsFor(snapshot)
	if err = errors.Join(err, ignoreNotAnnounced(notAnnounced)); err != nil {
		d.failed(err, "check the file's permissions")
	}
	if bookings.MIGLeftAlone && snapshot.HasMIG() {
		d.note("MIG is on and the host has no capacity, so they are not handed out")
	}
	for _, card := range bookings.Cards(snapshot.Devices) {
		d.checkCard(card, notAnnounced == nil && here.HookRanLately() && !bookings.MIGLeftAlone)
	}
	if notAnnounced == nil {
		d.checkRecords(here)
		if !bookings.MIGLeftAlone {
			d.checkConfinement(here, f)
		}
		d.checkObservedHere(here)
	}
}

func ignoreNotAnnounced(err error) error {
	if errors.Is(err, state.ErrNotAnnounced) {
		return nil
	}
	return err
}

func (d *doctor) checkCard(card state.Card, hooksInUse bool) {
	var fix string
	switch reason := card.OutOfService(); {
	case card.Unhealthy() != "":
		fix = healthRemedy(card.Index, card.State)
	case card.Drain != nil:
		d.note("GPU %d is drained until gpusensor resume %[1]d: %s", card.Index, card.Drain.Reason)
		return
	case card.Partitioned:
		d.note("GPU %d is out of service: MIG is on", card.Index)
		return
	case reason != "":
		fix = fmt.Sprintf("nvidia-smi -i %d -c DEFAULT", card.Index)
	case card.Occupied() && hooksInUse:
		fix = fmt.Sprint("see whose it is: ps -fp ", card.Processes.Value[0])
	default:
		return
	}
	d.problem(fix, "GPU %d is out of service: %s", card.Index, card.WhyNotFree())
}

// healthRemedy follows NVML's recovery actions. Its reset stops at the first step that
// fails, and so leaves the card drained.
func healthRemedy(index int, state gpu.State) string {
	const nodeReboot, recoverIMEX, busReset, systemReboot = 2, 5, 6, 7
	onlyFabric := state
	onlyFabric.FabricDown = ""
	switch action := state.RecoveryAction; {
	case state.Lost.Code != 0, action == nodeReboot, action == busReset, action == systemReboot:
		return "let the host's jobs end, and reboot it"
	case action == recoverIMEX:
		return "systemctl restart nvidia-imex"
	case onlyFabric.Unhealthy() == "":
		return "systemctl restart nvidia-fabricmanager"
	}
	return fmt.Sprintf("gpusensor drain %d --release --wait && nvidia-smi -r -i %[1]d && gpusensor resume %[1]d", index)
}

// checkRecords looks at what the sensor needs to keep track of faults and usage.
func (d *doctor) checkRecords(here state.Host) {
	if log, err := kernellog.Open(); err == nil {
		log.Close()
	} else if os.Geteuid() == 0 && d.config.Replay == "" {
		d.note("/dev/kmsg cannot be read (%v), so XIDs 79, 119 and 120 are missed on drivers before 565", err)
	}
	if overdue := here.OverdueUsage(); overdue > 0 {
		settings, _ := d.config.Usage()
		d.problem("see syslog for why; make room for "+settings.Log+", or change usage.log", "%s cannot be logged, and a reboot would lose them", text.Count(overdue, "usage record"))
	}
}
