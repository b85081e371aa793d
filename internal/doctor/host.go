package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/cluster"
	"gpusensor/internal/config"
	"gpusensor/internal/confine"
	"gpusensor/internal/driver"
	"gpusensor/internal/node"
	"gpusensor/internal/proc"
	"gpusensor/internal/source"
)

func (d *doctor) checkConfiguration() {
	d.section("configuration")
	var err error
	if d.config, err = config.Load(d.Config, d.Cluster.Env); err != nil {
		d.failed(err, "edit it, then: gpusensor check-config")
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
	if d.config.Replay = cmp.Or(d.Replay, d.config.Replay); d.config.Replay != "" {
		d.note("the recorded host %s stands in for the driver", d.config.Replay)
	}
}

func driverRemedy(code int) string {
	switch code {
	case driver.CodeBadInput:
		return "gpusensor check-config"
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
	n, notAnnounced := node.Open()
	name, _ := os.Hostname()
	expectsGPUs := notAnnounced == nil && n.Inventory().UUIDs != nil ||
		slices.ContainsFunc(f.Hosts, func(h cluster.Host) bool { return cluster.SameHost(h.Name, name) && h.HasGPUs(d.config.Consumable) })
	settings, _ := d.config.Sensor()
	snapshot := source.Once(d.config.Replay, settings.Driver())

	d.section("this host's GPUs")
	switch {
	case driver.Absent(snapshot) && !expectsGPUs:
		d.note("none (%s)", cmp.Or(snapshot.Fault.Text, "the driver finds none"))
		return
	case len(snapshot.Devices) == 0:
		d.wrong(driverRemedy(snapshot.Fault.Code), "the driver cannot be used: %s", cmp.Or(snapshot.Fault.Text, "it finds no GPU"))
	case snapshot.HasMIG():
		d.note("MIG is on, so they are not handed out")
		return
	}
	cards, err := n.Cards(snapshot.Devices)
	if err = errors.Join(err, ignoreNotAnnounced(notAnnounced)); err != nil {
		d.failed(err, "check the file's permissions")
	}
	for _, card := range cards {
		d.checkCard(card, notAnnounced == nil && n.HookRanLately())
	}
	if notAnnounced == nil {
		d.checkConfinement(n)
	}
}

func ignoreNotAnnounced(err error) error {
	if errors.Is(err, node.ErrNotAnnounced) {
		return nil
	}
	return err
}

func (d *doctor) checkCard(card node.Card, hooksInUse bool) {
	mend := fmt.Sprintf("gpusensor drain %d --release; nvidia-smi -r -i %[1]d; gpusensor resume %[1]d", card.Index)
	switch reason := card.OutOfService(); {
	case card.Unhealthy() != "":
	case card.Drain != nil:
		mend = fmt.Sprint("gpusensor resume ", card.Index)
	case reason != "":
		mend = fmt.Sprintf("nvidia-smi -i %d -c DEFAULT", card.Index)
	case card.Occupied() && hooksInUse:
		mend = fmt.Sprint("see whose it is: ps -fp ", card.Processes.Value[0])
	default:
		return
	}
	d.wrong(mend, "GPU %d is out of service: %s", card.Index, card.Unavailable())
}

func (d *doctor) checkConfinement(n node.Node) {
	d.section("confinement")
	if jobs, _ := d.config.Jobs(); jobs.Confine == config.ConfineNever {
		d.note("switched off")
		return
	}
	content, _ := os.ReadFile(n.Spool.Path("execd.pid"))
	execd, _ := strconv.Atoi(strings.TrimSpace(string(content)))
	if _, alive := proc.Read(execd); !alive {
		execd = os.Getpid()
	}
	if process, _ := proc.Read(execd); !process.MayRaiseLimits {
		d.note("execd lacks CAP_SYS_RESOURCE, so a job with h_vmem below 1G goes into error")
	}
	group, err := confine.Current(execd)
	if err == nil && os.Geteuid() != 0 {
		d.note("not tried, which takes root")
	} else if err == nil {
		trial := group.Child(confine.Name(n.Spool.Host(), fmt.Sprint("trial", os.Getpid())))
		err = errors.Join(trial.Restrict(nil), trial.Remove(false, time.Second))
	}
	if err != nil {
		d.wrong("mount -t cgroup2 none /sys/fs/cgroup, writable for sge_execd; or write \"jobs: {confine: false}\" in the configuration",
			"not available, so a job can open any GPU: %v", err)
	}
}
