package launch

import (
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/host/hooks"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// FaultsOf returns what has happened under the calling process's job to the cards with these numbers. The
// sensor knows of nothing since its last report, so the devices and, if it is open to users,
// the kernel's log count too.
func FaultsOf(numbers []string, runDir string, devices []gpu.Device, hardwareXIDs []int) []string {
	own, granted, _ := hooks.FindOwn(runDir)
	host, err := state.Open(runDir)
	if !granted || err != nil {
		return nil
	}
	sentences := host.Incidents(own.JobID).Cards
	if len(devices) > 0 {
		for _, failure := range state.CardFailures(own.Grant, devices) {
			sentences = append(sentences, failure.Sentence)
		}
	}
	if log, err := kernellog.Open(); err == nil {
		defer log.Close()
		logged := log.Read()
		for _, xid := range host.Inventory().FromKernelLog(host.UnhandledXIDs(logged, log.End), hardwareXIDs) {
			sentences = append(sentences, xid.String())
		}
	}
	return list.Where(text.Distinct(sentences), func(sentence string) bool {
		isAbout := func(number string) bool { return strings.HasPrefix(sentence, "GPU "+number+" ") }
		return !strings.HasPrefix(sentence, "GPU ") || slices.ContainsFunc(numbers, isAbout)
	})
}
