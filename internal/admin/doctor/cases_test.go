package doctor

import (
	"encoding/json"
	"errors"
	"os"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/admin/status"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/file"
)

// checkCase damages a sound world, so that the check says what is wanted. mend does what the remedy
// says. Only a note may be without it.
type checkCase struct {
	check, want  string
	damage, mend step
}

type step = func(*world)

func all(steps ...step) step {
	return func(w *world) {
		for _, step := range steps {
			step(w)
		}
	}
}

func reports(load string) step         { return func(w *world) { w.reports(load) } }
func setValues(values string) step     { return func(w *world) { w.setValues(values) } }
func setGlobal(entries string) step    { return func(w *world) { w.setGlobal(entries) } }
func setQueue(name, value string) step { return func(w *world) { w.setQueue(name, value) } }
func define(row string) step           { return func(w *world) { w.define(row) } }
func configure(keys string) step       { return func(w *world) { w.configure(keys) } }
func garble(name string) step          { return func(w *world) { w.write(name, "{") } }
func remove(name string) step          { return func(w *world) { w.remove(name) } }
func editSite(e func(*site.Site)) step { return func(w *world) { w.editSite(e) } }
func cardIs(s gpu.State) step          { return func(w *world) { w.card().State = s } }
func confining(c confinement) step     { return func(w *world) { w.here.confinement = &c } }
func gaps(all ...accounting.Gap) step  { return func(w *world) { w.gaps = all } }
func queued(jobs ...qstat.Row) step    { return func(w *world) { w.Jobs = jobs } }
func runSetup(w *world)                { w.runSetup(plan.Intent{}, false) }
func forceSetup(w *world)              { w.runSetup(plan.Intent{}, true) }

// aged writes one of the files of setup and tend, as if that long ago.
func aged(name string, age time.Duration) step {
	return func(w *world) {
		w.must(os.Chtimes(w.write(name, `{"version":1,"state":{"cover":[{}]}}`), time.Time{}, time.Now().Add(-age)))
	}
}

func tendedBefore(age time.Duration) step { return aged("gpusensor.tend", age) }

// script makes a script of the site's the value of a queue's entry.
func script(entry, content string) step {
	return func(w *world) { w.setQueue(entry, "root@"+w.write("script", content)) }
}

func gap(cause accounting.Cause) step {
	return all(withUsageDir, gaps(accounting.Gap{Host: "node01", Cause: cause, Reason: "stale file handle"}))
}

func addCopy(w *world) {
	w.addQueue("gpu.share0.q", "slots=16")
	w.editSite(func(s *site.Site) {
		s.Parents = map[string]string{"gpu.share0.q": "gpu.q"}
		s.Layouts = map[string]site.Layout{"node01": {Cards: 4, Shares: []site.SharedCard{{Queue: "gpu.share0.q"}}}}
	})
}

func job(queue string, requests ...string) qstat.Row {
	row := qstat.Row{Number: 7, State: "qw", Slots: 1, Master: true}
	if queue != "" {
		row.Queues = []string{queue}
	}
	for _, request := range requests {
		row.Items = append(row.Items, qstat.Item{Name: request, Value: "1"})
	}
	return row
}

const (
	oneSplit = "cuda.mig=1 cuda.cards=v1/Tesla_T4:n1:s16384:a15110:c75:m1/Tesla_T4:n3:s16384:a15110:c75 " +
		"cuda.profiles=v1/1g.10gb:n7"
	twoModels = "cuda.model=mixed cuda.cards=v1/Tesla_T4:n2:s16384:a15110:c75/Tesla_P4:n2:s8192:a7000:c61"
)

var (
	errBroken    = errors.New("it is broken")
	withUsageDir = editSite(func(s *site.Site) { s.UsageDir, s.NoUsageDir = "/shared", false })
	justSetUp    = aged("gpusensor.intent", 0)
	withJSV      = setGlobal("jsv_url=" + program + "-jsv")
	cardIsSound  = cardIs(gpu.State{})
	confines     = confining(confinement{})
	twoCounts    = all(define("gpu_t4 gpu_t4 INT <= YES JOB 0 0"), setValues("gpu_t4=4"), runSetup)
	forcedInGPUs = all(define("gpu gpu INT <= FORCED JOB 0 0"), setValues("gpu="), setQueue("complex_values", "gpu=4"))
)

// cases are by section.
var cases = map[string][]checkCase{
	"tend": {
		{"tend-stopped", "has not run since", all(justSetUp, tendedBefore(time.Hour)), tendedBefore(0)},
		{"tend-stopped", "to do without it", all(justSetUp, tendedBefore(time.Hour)), remove("gpusensor.tend")},
		{"tend-never-ran", "has never run", aged("gpusensor.intent", time.Hour), tendedBefore(0)},
		{"nobody-is-told", "only to syslog", all(justSetUp, tendedBefore(0)), setGlobal("administrator_mail=ops")},
		{"events-damaged", "lose the history: rm /",
			all(justSetUp, garble("gpusensor.events")), remove("gpusensor.events")},
		{"tend-cannot-tell", "1 event cannot be sent: no route", all(justSetUp, func(w *world) {
			w.must((&events.Journal{Unsent: make([]events.Event, 1), SendError: "no route"}).Save(w.CommonDir))
		}), func(w *world) { w.must(new(events.Journal).Save(w.CommonDir)) }},
	},
	"configuration": {
		{"configuration-broken", "config.yaml:2: jobs.confine", configure("jobs: {confine: maybe}"), configure("")},
		{"configuration-broken", "not valid YAML", garble("config.yaml"), configure("")},
		{"replaying", "the recorded host h.yaml", func(w *world) { w.here.replay = "h.yaml" }, nil},
		{"site-file-damaged", "fix: remove it", garble("gpusensor.site"), all(remove("gpusensor.site"), runSetup)},
		{"record-damaged", "or remove it", garble("gpusensor.record"), remove("gpusensor.record")},
		{"intent-damaged", "fix: remove it", garble("gpusensor.intent"), remove("gpusensor.intent")},
	},
	"this host's GPUs": {
		{"host-not-checked", "since job 7.1 has none", func(w *world) {
			w.here.view = state.View{InsideJob: &spool.JobID{Number: 7, Task: 1}, HasNone: true}
		}, nil},
		{"inside-job", "only those of job 7.1",
			func(w *world) { w.here.view.InsideJob = &spool.JobID{Number: 7, Task: 1} }, nil},
		{"no-cards", "none (the driver finds none)", func(w *world) { w.here = thisHost{hasNoCards: true} }, nil},
		driverFault(driver.CodeNotLoaded, "fix: modprobe nvidia"),
		driverFault(driver.CodeNoLibrary, "fix: install NVIDIA's driver"),
		driverFault(driver.CodeTimeout, "needs a reboot"),
		driverFault(999, "fix: nvidia-smi"),
		{"run-directory-full", "it is broken",
			func(w *world) { w.here.roomError = errBroken }, func(w *world) { w.here.roomError = nil }},
		{"state-unreadable", "fix: check the file's permissions",
			func(w *world) { w.here.stateError = errBroken }, func(w *world) { w.here.stateError = nil }},
		{"mig-left-alone", "GPU 2 is out of service: MIG is on", func(w *world) { w.card().Partitioned = true }, nil},
		{"cards-drained", "drained: fan\n       to change that: gpusensor resume 2",
			func(w *world) { w.card().Drain = &state.Drain{Reason: "fan"} }, func(w *world) { w.card().Drain = nil }},
		{"cards-out-of-service", "reboot it", cardIs(gpu.State{Lost: gpu.Fault{Code: 15}}), cardIsSound},
		{"cards-out-of-service", "have the card replaced", cardIs(gpu.State{RemapFailed: true}), cardIsSound},
		{"cards-out-of-service", "restart nvidia-fabricmanager", cardIs(gpu.State{FabricDown: "down"}), cardIsSound},
		{"cards-out-of-service", "restart nvidia-imex", cardIs(gpu.State{RecoveryAction: 5}), cardIsSound},
		{"cards-out-of-service", "nvidia-smi -r -i 2",
			cardIs(gpu.State{HardwareXID: 48, FabricDown: "down"}), cardIsSound},
		{"cards-out-of-service", "nvidia-smi -i 2 -c DEFAULT",
			cardIs(gpu.State{ComputeMode: gpu.Known(2)}), cardIs(gpu.State{ComputeMode: gpu.Known(0)})},
		{"cards-out-of-service", "ps -fp 4711", cardIs(gpu.State{Processes: gpu.Known([]int{4711})}), cardIsSound},
		{"cards-out-of-service", "mig-minors",
			instanceIs(gpu.Instance{}), instanceIs(gpu.Instance{CapMinors: []int{3}})},
		{"instance-out-of-service", "used by process 4711",
			instanceIs(gpu.Instance{CapMinors: []int{3}, Processes: gpu.Known([]int{4711})}),
			instanceIs(gpu.Instance{CapMinors: []int{3}})},
		{"cards-slow", "slow (power brake), and handed out last: GPU 2",
			cardIs(gpu.State{Slow: "power brake"}), cardIsSound},
		{"video-engines", "with driver 570.1", func(w *world) { w.here.snapshot.Driver = "570.1" }, nil},
		{"kernel-log-unreadable", "it is broken", func(w *world) { w.here.kernelLogError = errBroken }, nil},
		{"usage-not-logged", "3 usage records",
			func(w *world) { w.here.overdueUsage = 3 }, func(w *world) { w.here.overdueUsage = 0 }},
	},
	"confinement": {
		{"limits-cannot-be-lifted", "CAP_SYS_RESOURCE", confining(confinement{cannotLiftLimits: true}), nil},
		{"confinement-off", "jobs.confine is false", confining(confinement{isOff: true}), nil},
		{"confinement-not-tried", "takes root", confining(confinement{notRoot: true}), nil},
		{"job-unconfined", "qdel 7",
			confining(confinement{escaped: []escapedJob{{grant.Grant{JobID: spool.JobID{Number: 7}}, "moved"}}}),
			confines},
		{"confinement-unavailable", "fix: mount -t cgroup2",
			confining(confinement{trialError: errBroken}), confining(confinement{isOff: true})},
		{"cgroup-unsafe", "fix: add Delegate=yes",
			confining(confinement{isV1: true, systemdError: hint.With(errBroken, "add Delegate=yes")}), confines},
		{"unit-not-delegated", "execd.service lacks", confining(confinement{undelegatedUnit: "execd.service"}), nil},
		{"scopes-with-cgroup-v1", "add ENABLE_SYSTEMD=false",
			confining(confinement{isV1: true, usesScopes: true}), setGlobal("execd_params=ENABLE_SYSTEMD=false")},
		{"script-moves-jobs", "/site seems to move jobs",
			confining(confinement{scripts: map[string]string{"/site": "echo $$ >/sys/fs/cgroup/jobs/cgroup.procs"}}),
			confining(confinement{scripts: map[string]string{"/site": "# cgexec\necho $$ >/sys/fs/cgroup/memory/jobs/tasks"}})},
		{"pam-moves-jobs", "sshd serves rsh_daemon, and pam_systemd in /etc/pam.d/sshd",
			all(confining(confinement{pamFile: "/etc/pam.d/sshd"}), setGlobal("rsh_daemon=/usr/sbin/sshd")),
			setGlobal("rsh_daemon=builtin")},
		{"apptainer-instances", "by /a.conf, an Apptainer",
			confining(confinement{apptainerFiles: []string{"/a.conf"}}), nil},
	},
	"observed on this host": {
		{"observed-here", "of bob would have been refused: too few", func(w *world) {
			w.here.observed = w.here.observed.With(state.Observation{Owner: "bob", Refusal: "too few"})
		}, nil},
	},
	"cluster": {
		{"cluster-not-checked", "not an admin host", func(w *world) { w.clusterError = cell.ErrDenied }, nil},
		{"cluster-unreadable", "fix: check that qconf -sc works",
			func(w *world) { w.clusterError = errBroken }, func(w *world) { w.clusterError = nil }},
	},
	"complexes": {
		{"complexes-missing", "missing: cuda.8.", reports("cuda.count=9 cuda.healthy=9"), runSetup},
		{"complex-wrong", "cuda.mem (INT", define("cuda.mem cuda.mem INT <= YES NO 0 0"), forceSetup},
	},
	"sensor": {
		{"sensor-not-configured", "not configured on node01", setGlobal("load_sensor="), runSetup},
		{"execd-down", "heard from on node01", reports("load_avg="), reports("load_avg=0")},
		{"sensor-silent", "not reporting on node01", reports("cuda.healthy="), reports("cuda.healthy=4")},
		{"sensor-outdated", "an earlier release runs on node01",
			all(func(w *world) { w.here.name = "head" }, reports("cuda.ordered=")), reports("cuda.ordered=0")},
		{"sensor-error", "100% Broken\n       fix: on the host: modprobe nvidia",
			reports("cuda.error=9 cuda.strerror=100%_Broken"), reports("cuda.error=0")},
	},
	"counts": {
		{"count-not-consumable", "gpu is not a consumable",
			define("gpu gpu INT <= YES NO 0 0"), define("gpu gpu INT <= YES JOB 0 0")},
		{"count-unknown", "gpu_t4 seems to count GPUs",
			all(define("gpu_t4 gpu_t4 INT <= YES JOB 0 0"), setValues("gpu_t4=4")), runSetup},
		{"count-redefined", "to change that: gpusensor setup", define("gpu gpu INT <= YES YES 0 0"), runSetup},
		{"slot-queue-missing", "the slots of gone.q",
			editSite(func(s *site.Site) { s.SlotQueues = []string{"gone.q"} }), nil},
		{"site-file-missing", "this host lacks the site file of node01", remove("gpusensor.site"), runSetup},
		{"site-file-differs", "to the same place on node01", all(twoCounts, reports("cuda.site=")), copySiteFile},
		{"site-file-not-shared", "different on node01", reports("cuda.site=s0"), copySiteFile},
	},
	"capacities": {
		{"capacity-missing", "none on node01", setValues("gpu="), runSetup},
		{"capacity-wrong", "node01 has gpu=5 but 4 GPUs", setValues("gpu=5"), forceSetup},
		{"rsmap-without-ids", "no ids on node01", define("gpu gpu RSMAP <= YES JOB 0 0"), runSetup},
		{"stored-model-wrong", "hardware on node01", setValues("cuda.model=A100"), runSetup},
		{"quota-wrong", "gpusensor is missing", func(w *world) { w.Quotas[0].Enabled = false }, runSetup},
		{"cards-uncounted", "the cards of node01",
			all(define("gpu gpu INT <= FORCED JOB 0 0"), setValues("gpu=")), setQueue("complex_values", "gpu=4")},
		{"capacity-without-cards", "has gpu=2 in gpu.q, but no GPU\n       fix: qconf -mq gpu.q",
			all(reports("cuda.count=0 cuda.healthy=0"), setValues("gpu="), setQueue("complex_values", "gpu=2")),
			setQueue("complex_values", "NONE")},
		{"own-capacity-wrong", "fix: qconf -mq gpu.q; qconf -mq long.q\n",
			all(setValues("gpu="), setQueue("complex_values", "gpu=2"),
				func(w *world) { w.addQueue("long.q", "slots=4 complex_values=gpu=7") }),
			setQueue("complex_values", "gpu=2")},
		{"own-capacity-wrong", "fix: qconf -me node01", setValues("gpu=5(0-4)"), setValues("gpu=4(0-3)")},
		{"own-capacity-wrong", "--count gpu_a100=MODEL",
			all(define("gpu_a100 gpu_a100 INT <= YES JOB 0 0"), setValues("gpu_a100=4"), runSetup),
			func(w *world) { w.runSetup(plan.Intent{Count: []string{"gpu", "gpu_a100=t4"}}, false) }},
		{"cards-kept-back", "gpu=3 in gpu.q but 4 GPUs",
			all(setValues("gpu="), setQueue("complex_values", "gpu=3")), nil},
		{"own-model-wrong", "cuda.mem does not match the hardware in gpu.q@node01",
			setQueue("complex_values", "cuda.mem=0"), setQueue("complex_values", "NONE")},
		{"cards-out-of-service", "a capacity of 4 but 3 GPUs", reports("cuda.unusable=1"), reports("cuda.unusable=0")},
	},
	"instances, models and shares": {
		{"mig-changed", "not those that setup counted", reports(oneSplit), runSetup},
		{"mig-without-queue", "fix: qconf -aq", all(forcedInGPUs, runSetup, reports(oneSplit)),
			func(w *world) { w.addQueue("cpu.q", "slots=16"); runSetup(w) }},
		{"cards-missing", "gone for good: gpusensor setup --force --hosts node01", all(reports(oneSplit), runSetup,
			reports("cuda.count=1 cuda.healthy=1 cuda.cards=v1/Tesla_T4:n1:s16384:a15110:c75:m1")), forceSetup},
		{"models-mixed", "the cards of node01 differ", reports(twoModels), nil},
		{"models-hidden", "hides the models of node01", editSite(func(s *site.Site) {
			s.Layouts = map[string]site.Layout{"node01": {Models: []site.ModelQueue{{Queue: "gpu.q"}}}}
		}), reports("cuda.model=")},
		{"shares-only-watched", "the driver on node01",
			all(addCopy, reports("cuda.driver=580.1")), reports("cuda.driver=615.1")},
		{"quota-off", "on node01",
			all(addCopy, editSite(func(s *site.Site) { s.QuotaHosts, s.NoQuota = nil, true })), nil},
		{"copy-differs", "of which it is a copy, in slots",
			all(addCopy, setQueue("slots", "1")), setQueue("slots", "16")},
		{"copy-enabled", "to change that: qmod -d gpu.share0.q@node01",
			all(addCopy, func(w *world) { w.Supplies[0].Instances[0].State = "d" }),
			func(w *world) { w.Supplies[0].Instances[1].State = "d" }},
		{"rule-misses-copy", "does not hold for its copy gpu.share0.q",
			all(addCopy, setQueue("subordinate_list", "gpu.q")), nil},
	},
	"hooks": {
		{"hooks-not-root", "in gpu.q@node01",
			all(removeWrapper, setQueue("prolog", "sgeadmin@/usr/bin/gpusensor-hook prolog")),
			setQueue("prolog", launcher+"prolog")},
		{"epilog-missing", "without its epilog in gpu.q@node01", func(w *world) {
			askedForNoHooks(w)
			all(removeWrapper, setQueue("prolog", launcher+"prolog"))(w)
		}, setQueue("epilog", launcher+"epilog")},
		{"launcher-missing", "missing on node01", reports("cuda.hook=0"), reports("cuda.hook=1")},
		{"script-lacks-launcher", "script calls gpusensor without",
			all(removeWrapper, script("prolog", "gpusensor prolog")),
			script("prolog", "gpusensor-hook prolog")},
		{"script-sets-devices", "then replaces",
			script("prolog", "echo CUDA_VISIBLE_DEVICES=0"), script("prolog", "true")},
		{"script-sets-devices-late", "after the prolog",
			script("starter_method", "export CUDA_VISIBLE_DEVICES=0"), script("starter_method", "true")},
		{"confinement-unavailable", "on node01", reports("cuda.confinement=no_cgroup"), reports("cuda.confinement=ok")},
		{"logins-not-confined", "every card on node01", reports("cuda.logins=0"), reports("cuda.logins=1")},
	},
	"files": {
		{"program-missing", "/gpusensor, which this host lacks",
			func(w *world) { w.setGlobal("load_sensor=" + w.path("gpusensor")); w.trusted = w.readTrustedFiles() },
			func(w *world) {
				w.write("gpusensor", "")
				w.Local = nil
				w.refresh()
				w.trusted = w.readTrustedFiles()
			}},
	},
	"queues and jobs": {
		{"cluster-unreadable", "fix: check that qstat",
			func(w *world) { w.jobsError = errBroken }, func(w *world) { w.jobsError = nil }},
		{"queue-closed", "gpu.q@node01", func(w *world) { w.Supplies[0].Instances[0].State = "s" }, nil},
		{"environment-without-cards", "-pe gpu_pe gets a job no card without -l gpu",
			all(setQueue("slots", "4"), setQueue("pe_list", "gpu_pe")),
			func(w *world) { w.runSetup(plan.Intent{SlotQueues: []string{"gpu.q"}}, false) }},
		{"jobs-without-count", "ask for -l has_gpu but request no count, and get no card: 7",
			all(define("has_gpu has_gpu BOOL == YES NO 0 0"), queued(job("", "has_gpu"))),
			queued(job("", "has_gpu", "gpu"))},
		{"jobs-name-gpu-queue", "ask for -q gpu.q", queued(job("gpu.q")), queued(job("gpu.q", "gpu"))},
		{"cards-stranded", "'limit queues cpu.q hosts {node01} to slots=12'", func(w *world) {
			w.addQueue("cpu.q", "slots=16")
			w.setValues("slots=16")
			w.Jobs = []qstat.Row{{Number: 7, Queue: "cpu.q", Host: "node01", Slots: 16}}
			w.statuses = []status.ClusterHost{
				{Host: "node01", Lacks: "slots", KindCounts: status.KindCounts{Counts: status.Counts{Free: 4}}},
			}
		}, nil},
	},
	"observe mode": {
		{"observed", "5 jobs observed in gpu.q: 2 would have been refused", all(removeWrapper,
			setQueue("prolog", launcher+"prolog --observe"), reports("cuda.observed=5 cuda.wouldRefuse=2")), runSetup},
	},
	"usage records": {
		{"usage-not-shared", "stay on each host", editSite(func(s *site.Site) { s.NoUsageDir = false }), withUsageDir},
		{"usage-folder-unreadable", "fix: mount /shared here",
			all(withUsageDir, func(w *world) { w.usageError = errBroken }), func(w *world) { w.usageError = nil }},
		{"usage-folder-unreadable", "those of node01 cannot be read: stale file handle",
			gap(accounting.Unreadable), gaps()},
		{"usage-held-up", "/shared must be mounted", gap(accounting.HeldUp), gaps()},
		{"usage-not-arriving", "mount the same /shared", gap(accounting.NeverCame), gaps()},
		{"usage-log-off", "none on node01", gap(accounting.TurnedOff), nil},
	},
	"policy": {
		{"policy-missing", `write "policy: {}"`, withJSV, configure("policy: {}")},
		{"policy-not-checked", "run gpusensor doctor on head",
			all(withJSV, func(w *world) { w.qmaster = "head" }), nil},
		{"policy-mismatch", "fix: qconf -aq no.q", all(define("h_vmem h_vmem MEMORY <= YES YES 0 0"),
			configure("policy: {memory_complex: h_vmem, queues: {no.q: {}}}")),
			func(w *world) { w.addQueue("no.q", "") }},
		{"policy-quota-wrong", "quota/gpusensor_users",
			all(withJSV, configure("policy: {gpus_at_once: {users: {other: 2}}}")), runSetup},
		{"weight-unused", "the weight of v100",
			configure("policy: {weights: {v100: 2, '*': 3}}"), configure("policy: {weights: {'*': 3}}")},
		{"policy-not-installed", "not enforced", configure("policy: {}"), withJSV},
		{"policy-on-trial", "mode: warn", all(withJSV, configure("policy: {mode: warn}")), configure("policy: {}")},
	},
	"setup": {
		{"jsv-broken", "refuses all jobs", func(w *world) { w.remove("gpusensor.jsv") }, runSetup},
		{"calendar-blocks-jobs", "under the calendar of gpu.q", func(w *world) {
			where := plan.Address{Kind: plan.SchedulerKind, Object: plan.Global, Entry: "max_reservation"}
			record := plan.Record{Changes: []plan.Change{{Address: where, Before: "0", After: "32"}}}
			w.must(record.Save(w.CommonDir))
			w.SchedulerConfiguration = with(nil, "max_reservation=32")
			w.setQueue("calendar", "night")
		}, runSetup},
		{"jsv-missing", "to change that: gpusensor setup", setGlobal("jsv_url=/site/jsv"), runSetup},
		{"setup-pending", "quota/gpusensor", setValues("gpu=4(0,0,1,1)"), runSetup},
		{"setup-blocked", "• gpusensor setup --count gpu (jobs that",
			all(define("ngpus ngpus INT <= YES JOB 0 0"), setValues("ngpus=4")),
			func(w *world) { w.runSetup(plan.Intent{Count: []string{"gpu"}}, false) }},
		{"setup-blocked", "fix: rename it with qconf -mrqs",
			func(w *world) { w.Quotas[0].Description = "the site's" }, func(w *world) { w.Quotas[0].Name = "ours" }},
	},
}

func removeWrapper(w *world) { clear(w.Local) }

func copySiteFile(w *world) { w.reports("cuda.site=" + w.Stored.Digest) }

func instanceIs(instance gpu.Instance) step {
	return func(w *world) { w.card().Split, w.card().Instances = true, []gpu.Instance{instance} }
}

func driverFault(code int, want string) checkCase {
	return checkCase{"driver-unusable", want,
		func(w *world) { w.here.snapshot = gpu.Snapshot{Fault: gpu.Fault{Code: code}} },
		func(w *world) { w.here.snapshot = gpu.Snapshot{Devices: make([]gpu.Device, 4)} }}
}

func askedForNoHooks(w *world) {
	w.must(file.WriteState(w.path("gpusensor.intent"), json.RawMessage(`{"cover":[{"hooks":"none"}]}`)))
}
