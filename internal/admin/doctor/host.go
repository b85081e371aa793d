package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

func (d *doctor) checkConfiguration() {
	d.section("configuration")
	var err error
	if d.config, err = config.Load(d.Config, cell.Env(d.Cluster.Env).CommonDir()); err != nil {
		d.failed("configuration-broken", err, "edit it, then: gpusensor check-config")
		d.configBroken = true
		return
	}
	for _, err := range ConfigErrors(d.config) {
		d.failed("configuration-broken", err, "edit it, then: gpusensor check-config")
	}
	for _, path := range append(d.config.File.Paths(), d.config.Replay) {
		if path != "" {
			d.checkWriters(path)
		}
	}
	d.config.Replay = cmp.Or(d.Replay, d.config.Replay)
	if d.config.Replay != "" {
		d.note("replaying", "the recorded host %s stands in for the driver", d.config.Replay)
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

// hostName returns this host's name in Grid Engine, as far as that is known.
func (d *doctor) hostName() string {
	if here, err := state.Open(d.RunDir); err == nil {
		return here.Name()
	}
	name, _ := os.Hostname()
	return name
}

func (d *doctor) checkHost(f facts) {
	here, notAnnounced := state.Open(d.RunDir)
	name := d.hostName()
	d.subject = []string{f.hostName(name)}
	defer func() { d.subject = nil }()
	expectsGPUs := notAnnounced == nil && here.HasHadGPUs() ||
		slices.ContainsFunc(f.offers, func(o site.Offer) bool { return cluster.SameHost(o.Host, name) && o.HasGPUs() })
	settings, _ := d.config.Sensor()
	snapshot := source.Once(d.config.Replay, driver.Options{Timeouts: driver.Timeouts(settings.Timeouts()), Residents: settings.Residents})
	view, viewError := here.View(snapshot, d.config.Replay != "")

	d.section("this host's GPUs")
	switch {
	case view.HasNone:
		d.note("host-not-checked", "not checked, since job %s has none and cannot see the host's; run gpusensor doctor outside a job", view.InsideJob)
		return
	case driver.Absent(snapshot) && !expectsGPUs:
		d.note("no-cards", "none (%s)", cmp.Or(snapshot.Fault.Text, "the driver finds none"))
		return
	case len(snapshot.Devices) == 0:
		d.problem("driver-unusable", driverRemedy(snapshot.Fault.Code), "the driver cannot be used: %s", cmp.Or(snapshot.Fault.Text, "it finds no GPU"))
	case view.InsideJob != nil:
		d.note("inside-job", "only those of job %s are checked, under the host's numbers; run any fix outside the job", view.InsideJob)
	}
	if err := here.CheckRoom(); err != nil {
		d.failed("run-directory-full", err, "")
	}
	if err := errors.Join(viewError, ignoreNotAnnounced(notAnnounced)); err != nil {
		d.failed("state-unreadable", err, "check the file's permissions")
	}
	if view.MIGLeftAlone && snapshot.HasMIG() {
		d.note("mig-left-alone", "MIG is on and the host has no capacity, so they are not handed out")
	}
	for _, card := range view.Cards {
		d.checkCard(card, notAnnounced == nil && here.HookRanLately() && !view.MIGLeftAlone)
	}
	d.checkSlowCards(view.Cards)
	if branch, _, _ := strings.Cut(snapshot.Driver, "."); len(view.Cards) > 1 && slices.Contains([]string{"570", "580"}, branch) {
		d.note("video-engines", "with driver %s, NVENC and NVDEC are reported to fail in a job that cannot open all cards; a job that needs them must request all, or use another driver", snapshot.Driver)
	}
	if notAnnounced == nil {
		d.checkRecords(here)
		if !view.MIGLeftAlone {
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
		d.note("cards-drained", "GPU %d is drained until gpusensor resume %[1]d: %s", card.Index, card.Drain.Reason)
		return
	case card.Partitioned:
		d.note("mig-left-alone", "GPU %d is out of service: MIG is on", card.Index)
		return
	case card.LacksInstanceNodes():
		fix = "check that /proc/driver/nvidia-caps/mig-minors exists and that /proc/devices has nvidia-caps; a container needs both from its host"
	case reason != "":
		fix = fmt.Sprintf("nvidia-smi -i %d -c DEFAULT", card.Index)
	case card.Occupied() && hooksInUse:
		fix = fmt.Sprint("see whose it is: ps -fp ", card.Processes.Value[0])
	default:
		d.checkInstances(card)
		return
	}
	d.problem("cards-out-of-service", fix, "GPU %d is out of service: %s", card.Index, card.WhyNotFree())
}

// checkInstances finds those that no job holds and none can be given.
func (d *doctor) checkInstances(card state.Card) {
	for _, instance := range card.Instances {
		isHeld := slices.ContainsFunc(card.Holders, func(g grant.Grant) bool {
			return slices.ContainsFunc(g.Units, func(u grant.Unit) bool { return u.ID == instance.UUID })
		})
		if reason := card.WhyInstanceNotFree(instance); card.Split && !isHeld && reason != "" {
			d.problem("instance-out-of-service", "gpusensor status shows whose that is", "an instance %s of GPU %d is out of service: %s", instance.Profile, card.Index, reason)
		}
	}
}

// checkSlowCards has one finding for each cause, since that is usually the whole host's.
func (d *doctor) checkSlowCards(cards []state.Card) {
	byCause := map[string][]string{}
	for _, card := range cards {
		if card.Slow != "" {
			byCause[card.Slow] = append(byCause[card.Slow], strconv.Itoa(card.Index))
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		indices := strings.Join(byCause[cause], ",")
		d.problem("cards-slow", "check the host's power supplies and cooling; for details: nvidia-smi -q -d PERFORMANCE,POWER,TEMPERATURE -i "+indices,
			"slow (%s), and handed out last: GPU %s", cause, indices)
	}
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
	case state.RemapFailed:
		return "have the card replaced; nvidia-bug-report.sh collects what its vendor asks for"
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
		d.note("kernel-log-unreadable", "/dev/kmsg cannot be read (%v), so XIDs 79, 119 and 120 are missed on drivers before 565", err)
	}
	if overdue := here.OverdueUsage(); overdue > 0 {
		settings, _ := d.config.Usage()
		d.problem("usage-not-logged", "see syslog for why; make room for "+settings.Log+", or change usage.log", "%s cannot be logged, and a reboot would lose them", text.Count(overdue, "usage record"))
	}
}
