package loadsensor

import (
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/meter"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/wait"
)

// usageWork is what the sensor remembers of its work on usage records. The log and the shared
// folder each have a chore, since either may hang without the other.
type usageWork struct {
	logging, sharing chore
	// situation is that of the last report, and changed when it became so.
	situation usageSituation
	changed   time.Time
	// logs belongs to the sharing chore, and has every log that this sensor has seen in use.
	logs []string
	// looked is when it last began to look whether the folder still has this host's summary.
	looked    time.Time
	looking   wait.Background
	isEmptied atomic.Bool
}

// noticeEmptied has the folder filled again soon after it has been made anew.
func (u *usageWork) noticeEmptied(host string) {
	const pause = 5 * time.Second
	if u.isEmptied.Swap(false) {
		u.sharing.started = time.Time{}
	}
	if folder := u.situation.folder; time.Since(u.looked) >= pause && u.sharing.owedSince.Load() == 0 {
		u.looked = time.Now()
		u.looking.Start(0, func() { u.isEmptied.Store(folder.LacksSummary(host)) })
	}
}

// usageSituation differs after a job has started or ended, and when the folder or the
// configuration has changed.
type usageSituation struct {
	stamp   file.Stamp
	running int
	folder  usage.Folder
	config  config.Config
}

// chore is background work that is repeated until it has succeeded for the latest change.
type chore struct {
	wait.Background
	started time.Time
	// owedSince is when the first run began since the last that succeeded, in Unix seconds; else 0.
	owedSince   atomic.Int64
	loggedError string
}

// isDue is true after each change. While jobs run or the work fails, it is true at growing
// intervals of up to a minute, and else every ten, to show that the host is there.
func (c *chore) isDue(changed time.Time, busy bool) bool {
	if c.Running() {
		return false
	}
	pause := 10 * time.Minute
	if busy || c.owedSince.Load() != 0 {
		pause = min(time.Since(changed)/4, time.Minute)
	}
	return c.started.Before(changed) || time.Since(c.started) >= pause
}

// run starts the work, and logs each new kind of failure with the format.
func (c *chore) run(k *keeper, format string, work func() error) {
	c.started = time.Now()
	c.owedSince.CompareAndSwap(0, c.started.Unix())
	c.Start(0, func() {
		err := work()
		if err == nil {
			c.owedSince.Store(0)
			c.loggedError = ""
		} else if cause := rootCause(err); cause != c.loggedError {
			c.loggedError = cause
			k.host.Logf(format, err)
		}
	})
}

// rootCause leaves out the names of temporary files, which differ each time.
func rootCause(err error) string {
	if errno, is := errors.AsType[syscall.Errno](err); is {
		return errno.Error()
	}
	return err.Error()
}

// lag returns for how many seconds the work has hung or failed; 0 unless that is worth telling.
func (c *chore) lag() int {
	const grace = 5
	if since := c.owedSince.Load(); since != 0 && time.Now().Unix()-since >= grace {
		return int(time.Now().Unix() - since)
	}
	return 0
}

// keepUsage adds what was metered to each running job's usage, and has the records logged and copied
// to the shared folder. It returns for how many seconds they have been held up.
func (k *keeper) keepUsage(
	metered *meter.Meter, devices []gpu.Device, configuration config.Config, counting site.Site,
) (lag int) {
	defer func() { // some have no tally
		for _, job := range metered.Ended() {
			metered.Take(job)
		}
	}()
	if !k.underExecd {
		return 0
	}
	u := &k.usage
	now := usageSituation{folder: usage.Folder(counting.UsageDir), config: configuration}
	busy := k.host.HasUsage()
	if busy {
		_ = k.host.Locked(lockTimeout, func() error {
			for _, job := range k.host.Tallied() {
				k.host.SampleUsage(job, devices, metered.Take(job))
			}
			k.host.SettleUsage(devices)
			now.running = len(k.host.Tallied())
			return nil
		})
	} else if len(k.inventory.UUIDs) == 0 {
		return 0 // the host has never had a GPU
	}
	if now.stamp = k.host.UsageStamp(); now != u.situation {
		u.situation, u.changed = now, time.Now()
	}
	if now.folder != "" {
		u.noticeEmptied(k.host.Name())
		lag = u.sharing.lag() // records that wait for the log are in the folder too
	}
	if u.logging.isDue(u.changed, busy) {
		settings, _ := configuration.Usage() // the hooks tell of a broken section
		u.logging.run(k, "usage records wait in /run, since their log cannot be written: %v", func() error {
			return k.logUsage(settings.Log, devices)
		})
	}
	if now.folder != "" && u.sharing.isDue(u.changed, busy) {
		settings, _ := configuration.Usage()
		u.sharing.run(k, "usage records wait in this host's log, since they cannot be copied to the shared folder: %v",
			func() error { return k.shareUsage(now.folder, settings.Log) })
	}
	return lag
}

func (k *keeper) logUsage(log string, devices []gpu.Device) error {
	failure := k.host.LogUsage()
	if log == "" {
		return failure // of jobs that started before the log was turned off
	}
	if err := k.host.SaveUsage(log); err != nil {
		return errors.Join(failure, err)
	}
	return errors.Join(k.host.RestartTallies(devices, log), k.host.LogUsage())
}

func (k *keeper) shareUsage(folder usage.Folder, log string) error {
	turn := usage.Copy{
		Folder: folder, Host: k.host.Name(), NoLog: log == "",
		Damaged: func(err error) { k.host.Logf("not copied to the shared folder: %v", err) },
	}
	logs := append([]string{log}, k.usage.logs...)
	for _, tally := range k.host.PendingUsage() {
		turn.Pending, logs = append(turn.Pending, tally.Record), append(logs, tally.Log)
	}
	k.usage.logs = slices.Compact(slices.Sorted(slices.Values(logs)))
	turn.Logs = k.usage.logs
	return turn.Run()
}
