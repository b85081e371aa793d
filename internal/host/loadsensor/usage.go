package loadsensor

import "gpusensor/gpu"

// usageWork is what the sensor remembers of its work on usage records.
type usageWork struct {
	logging     background
	loggedError string
}

// sampleUsage adds a reading to each running job's usage, and logs the records of ended jobs.
func (k *keeper) sampleUsage(devices []gpu.Device) {
	if !k.underExecd || !k.host.HasUsage() {
		return
	}
	_ = k.host.Locked(lockTimeout, func() error {
		k.host.SettleUsage(devices)
		k.host.SampleUsage(devices)
		return nil
	})
	k.usage.logging.start(0, func() { // the log's file system may hang
		failure := ""
		if err := k.host.LogUsage(); err != nil {
			failure = err.Error()
		}
		if failure != "" && failure != k.usage.loggedError {
			k.host.Logf("usage records wait in /run, since their log cannot be written: %s", failure)
		}
		k.usage.loggedError = failure
	})
}
