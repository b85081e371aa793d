package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

var cardChecks = family{section: "this host's GPUs", ofThisHost: true, applies: always, checks: []check{
	{"host-not-checked", Note, func(f *facts) []Finding {
		return when(f.here.view.HasNone, "run gpusensor doctor outside it",
			"not checked, since %s has none and cannot see the host's", f.here.view.Inside())
	}},
	{"inside-job", Note, func(f *facts) []Finding {
		return when(f.here.view.Inside() != "" && len(f.here.view.Cards) > 0, noRemedy,
			"only those of %s are checked, under the host's numbers; run any fix outside it",
			f.here.view.Inside())
	}},
	{"no-cards", Note, func(f *facts) []Finding {
		cause := cmp.Or(f.here.snapshot.Fault.Text, "the driver finds none")
		return when(f.here.hasNoCards, noRemedy, "none (%s)", cause)
	}},
	{"driver-unusable", Problem, func(f *facts) []Finding {
		h := f.here
		return when(len(h.snapshot.Devices) == 0 && !h.hasNoCards && !h.view.HasNone,
			driverRemedy(h.snapshot.Fault.Code),
			"the driver cannot be used: %s", cmp.Or(h.snapshot.Fault.Text, "it finds no GPU"))
	}},
	{"run-directory-full", Problem, func(f *facts) []Finding { return failures("make room there", f.here.roomError) }},
	{"state-unreadable", Problem, func(f *facts) []Finding {
		return failures("check the file's permissions", f.here.stateError)
	}},
	{"mig-left-alone", Note, migLeftAlone},
	{"cards-drained", Note, func(f *facts) (found []Finding) {
		for _, card := range f.here.view.Cards {
			if card.Drain != nil && card.Unhealthy() == "" {
				resume := fmt.Sprint("gpusensor resume ", card.Index)
				found = append(found, finding(resume, "GPU %d is drained: %s", card.Index, card.Drain.Reason))
			}
		}
		return found
	}},
	{"cards-out-of-service", Problem, func(f *facts) []Finding {
		return each(f.here.view.Cards, func(card state.Card) []Finding {
			remedy := cardRemedy(card, f.here.handsOutCards)
			return when(remedy != "", remedy, "GPU %d is out of service: %s", card.Index, card.WhyNotFree())
		})
	}},
	{"instance-out-of-service", Problem, instancesOutOfService},
	{"cards-slow", Problem, slowCards},
	{"video-engines", Note, func(f *facts) []Finding {
		branch, _, _ := strings.Cut(f.here.snapshot.Driver, ".")
		return when(len(f.here.view.Cards) > 1 && (branch == "570" || branch == "580"),
			"have a job that needs them request all cards, or use another driver",
			"with driver %s, NVENC and NVDEC are reported to fail in a job that cannot open all cards",
			f.here.snapshot.Driver)
	}},
	{"kernel-log-unreadable", Note, func(f *facts) []Finding {
		return when(f.here.kernelLogError != nil, noRemedy,
			"/dev/kmsg cannot be read (%v), so XIDs 79, 119 and 120 are missed on drivers before 565",
			f.here.kernelLogError)
	}},
	{"usage-not-logged", Problem, func(f *facts) []Finding {
		// A record waits for the log that its job started with, whatever usage.log says now.
		return when(f.here.overdueUsage > 0,
			"see syslog for why; make room for "+text.Some(f.here.awaitedLogs)+", and let root write there",
			"%s cannot be logged, and a reboot would lose them", text.Count(f.here.overdueUsage, "usage record"))
	}},
}}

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

func migLeftAlone(f *facts) []Finding {
	found := when(f.here.view.MIGLeftAlone && f.here.snapshot.HasMIG(), noRemedy,
		"MIG is on and the host has no capacity, so they are not handed out")
	for _, card := range f.here.view.Cards {
		if card.Partitioned && card.Drain == nil && card.Unhealthy() == "" {
			found = append(found, finding(noRemedy, "GPU %d is out of service: MIG is on", card.Index))
		}
	}
	return found
}

// cardRemedy returns "" for a card that is in service, or that the site has taken out.
func cardRemedy(card state.Card, handsOutCards bool) string {
	switch {
	case card.Unhealthy() != "":
		return healthRemedy(card.Index, card.State)
	case card.Drain != nil, card.Partitioned:
	case card.LacksInstanceNodes():
		return "check that /proc/driver/nvidia-caps/mig-minors exists and that /proc/devices has nvidia-caps; " +
			"a container needs both from its host"
	case card.OutOfService() != "":
		return fmt.Sprintf("nvidia-smi -i %d -c DEFAULT", card.Index)
	case card.Occupied() && handsOutCards:
		return fmt.Sprint("see whose it is: ps -fp ", card.Processes.Value[0])
	}
	return ""
}

// healthRemedy follows NVML's recovery actions. Its reset stops at the first step that
// fails, and so leaves the card drained.
func healthRemedy(index int, state gpu.State) string {
	const nodeReboot, recoverIMEX, busReset, systemReboot = 2, 5, 6, 7
	withFabricUp := state
	withFabricUp.FabricDown = ""
	switch action := state.RecoveryAction; {
	case state.Lost.Code != 0, action == nodeReboot, action == busReset, action == systemReboot:
		return "let the host's jobs end, and reboot it"
	case state.RemapFailed:
		return "have the card replaced; nvidia-bug-report.sh collects what its vendor asks for"
	case action == recoverIMEX:
		return "systemctl restart nvidia-imex"
	case withFabricUp.Unhealthy() == "":
		return "systemctl restart nvidia-fabricmanager"
	}
	return fmt.Sprintf("gpusensor drain %d --release --wait && nvidia-smi -r -i %[1]d && gpusensor resume %[1]d", index)
}

// instancesOutOfService finds those that no job holds and none can be given, on cards that are in service.
func instancesOutOfService(f *facts) (found []Finding) {
	for _, card := range f.here.view.Cards {
		if !card.Split || card.OutOfService() != "" {
			continue
		}
		for _, instance := range card.Instances {
			isHeld := slices.ContainsFunc(card.Holders, func(g grant.Grant) bool {
				return slices.ContainsFunc(g.Units, func(u grant.Unit) bool { return u.ID == instance.UUID })
			})
			if reason := card.WhyInstanceNotFree(instance); !isHeld && reason != "" {
				found = append(found, finding("gpusensor status shows whose that is",
					"an instance %s of GPU %d is out of service: %s", instance.Profile, card.Index, reason))
			}
		}
	}
	return found
}

// slowCards has one finding for each cause, since that is usually the whole host's.
func slowCards(f *facts) []Finding {
	byCause := groups{}
	for _, card := range f.here.view.Cards {
		if card.Slow != "" {
			byCause.add(card.Slow, strconv.Itoa(card.Index))
		}
	}
	return byCause.each(func(cause string, cards []string) []Finding {
		details := "nvidia-smi -q -d PERFORMANCE,POWER,TEMPERATURE -i " + list(cards)
		return []Finding{finding("check the host's power supplies and cooling; for details: "+details,
			"slow (%s), and handed out last: GPU %s", cause, list(cards))}
	})
}
