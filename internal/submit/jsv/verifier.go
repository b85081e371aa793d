package jsv

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/mistakes"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/submit/spread"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/wait"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// Grid Engine reads a verifier's lines into a buffer of 10,000 bytes.
const (
	maxCorrection = 9000
	maxMessage    = 1000
)

// Correction changes a job that has passed the checks and the policy, and returns what it has added as
// options of qsub. It is called only for a job that concerns GPUs, and only while the cluster is known.
type Correction func(c *model.Cluster, job policy.Job) (corrected policy.Job, changes []string)

// verifier answers jobs by the cluster's cards and the last policy that could be read.
type verifier struct {
	configuration *config.Watcher
	commonDir     string
	log           func(message string)
	cluster       *known.Cache
	lookups       lookups
	// place may be nil.
	place Correction
	// withoutPolicy leaves the configuration's policy out, and accepts a job if anything else goes wrong.
	withoutPolicy bool
	judging       wait.Background

	// typos are the mistakes that show on a bare cluster, which stands in for one that is not known.
	mistakes, typos mistakes.Finder
	lastMistake     string
	bare            *model.Cluster
	// reply has the lines for the job at hand.
	reply []byte

	policy  *policy.Policy
	budgets budgets
	// site is nil without a site file.
	site *site.Site
	// loadError is why the configuration could not be used the last time it was read.
	loadError error
	// The common directory changes whenever setup stores one of its files.
	siteStamp, commonStamp file.Stamp
	// reloadedAt is the pipes' count of reads at the last reload.
	reloadedAt int
}

// lookups are those of a [policy.Job].
type lookups struct {
	groupsOf       func(user string) []string
	defaultOf      func(complexName string) float64
	definition     func(complexName string) qconf.Complex
	rules          func() cluster.AllocationRules
	queues         func() []policy.Queue
	lacksComplexes func() bool
}

func lookupsIn(c *known.Cache, groupsOf func(user string) []string) lookups {
	return lookups{groupsOf, c.DefaultOf, c.Definition, c.Rules, c.Queues, c.LacksComplexes}
}

func (v *verifier) reload() {
	stamp := file.StampOf(site.Path(v.commonDir))
	changed := v.configuration.Changed() || stamp != v.siteStamp
	v.siteStamp = stamp
	if !changed && v.loadError == nil {
		return
	}
	if v.withoutPolicy {
		v.reloadSite(changed)
		return
	}
	fresh, err := v.load()
	v.loadError = err
	switch {
	case err == nil:
		v.policy = fresh
	case fresh != nil && v.policy == nil: // which is better than refusing all jobs
		v.policy = fresh
		v.log("a rule of the policy has no effect: " + hint.Line(err))
	case v.policy != nil && changed:
		v.log("the last good policy stays in force: " + hint.Line(err))
	}
}

// load may return both a policy and an error, as policy.Read does.
func (v *verifier) load() (*policy.Policy, error) {
	loaded, err := v.configuration.Load()
	if err != nil {
		return nil, err
	}
	fresh, err := policy.Read(loaded)
	// A file that is emptied, removed or on an unmounted file system must not lift every limit.
	if err == nil && !policy.Present(loaded) {
		return nil, fmt.Errorf("%s has no policy; write \"policy: {}\" to have no rules",
			cmp.Or(loaded.File.Path, "the configuration"))
	}
	if fresh == nil {
		return nil, err
	}
	counting, siteError := site.Load(v.commonDir, loaded.Consumable)
	if siteError != nil {
		return nil, siteError
	}
	v.keepSite(counting)
	return fresh.For(counting), err
}

// reloadSite needs nothing of the configuration that the site file lacks, and so does without a broken one.
func (v *verifier) reloadSite(changed bool) {
	loaded, _ := v.configuration.Load()
	counting, err := site.Load(v.commonDir, cmp.Or(loaded.Consumable, site.DefaultCount))
	if v.loadError = err; err != nil && changed {
		v.log("jobs are not checked: " + hint.Line(err))
	}
	v.keepSite(counting)
}

// keepSite keeps the pointer to one that is the same, since another has the cluster read again.
func (v *verifier) keepSite(counting site.Site) {
	if counting.Digest == "" {
		v.site = nil
	} else if v.site == nil || v.site.Sum() != counting.Sum() {
		v.site, v.bare = &counting, known.Bare(counting)
	}
}

// reloadAt gives the same files to the jobs that arrived in one read.
func (v *verifier) reloadAt(reads int) {
	if v.reloadedAt == reads {
		return
	}
	stamp, earlier := file.StampOf(v.commonDir), v.site
	if v.reload(); stamp != v.commonStamp || v.site != earlier {
		v.cluster.Reset(v.site)
	}
	v.budgets.reload(v.commonDir)
	v.commonStamp, v.reloadedAt = stamp, reads
}

// prepare reads the policy for the next job, and asks for the job's environment if its kind can bear on the verdict.
func (v *verifier) prepare(peer *pipes) {
	if v.withoutPolicy { // answer reads the site, where a hang costs no job
		return
	}
	v.reloadAt(peer.reads)
	if v.policy != nil && v.policy.GoesByKind() {
		peer.send("SEND ENV")
	}
}

// byPolicy returns the policy's verdict, whatever its mode.
func (v *verifier) byPolicy(s *submission, job policy.Job) policy.Verdict {
	if v.withoutPolicy {
		return policy.Verdict{Job: job}
	}
	if v.policy == nil {
		return policy.Refuse("policy", "The submit policy cannot be read; tell the administrators: "+v.loadError.Error())
	}
	if s.uncheckable != "" {
		return policy.Refuse("protocol",
			"This job cannot be checked, because "+s.uncheckable+". Put text of several lines in a file or a job script")
	}
	job.User.OtherGroups, job.DefaultOf, job.Definition = v.lookups.groupsOf, v.lookups.defaultOf, v.lookups.definition
	job.Rules, job.Queues, job.LacksComplexes = v.lookups.rules, v.lookups.queues, v.lookups.lacksComplexes
	return v.policy.Decide(job)
}

// enforced is byPolicy, but only logs the verdict of a policy that is on trial.
func (v *verifier) enforced(s *submission, job *policy.Job) policy.Verdict {
	verdict := v.byPolicy(s, *job)
	if v.policy == nil || v.policy.Mode != policy.Warn {
		return verdict
	}
	if verdict.Refusal != "" || s.corrections(nil, job, &verdict.Job) != nil {
		_, action, detail := outcome(&verdict)
		v.report(s, job, &verdict, "would have "+action, detail)
	}
	return policy.Verdict{Job: *job}
}

// reachShares lets an accepted job for a share into the queues that have one, provided that it keeps their limits.
func (v *verifier) reachShares(s *submission, verdict *policy.Verdict) {
	job := verdict.Job
	if !known.MayMissShares(&job) {
		return
	}
	job.Global.Queues = known.QueuesWithShares(cmp.Or(v.cluster.Cluster(), v.bare), &job)
	if job.Global.Queues == verdict.Job.Global.Queues {
		return
	}
	wider := v.enforced(s, &job)
	if wider.Refusal == "" {
		wider.Changes = slices.Concat(verdict.Changes, []string{"-q " + job.Global.Queues}, wider.Changes)
		wider.Rules = slices.Concat(verdict.Rules, []string{"shares"}, wider.Rules)
	}
	*verdict = wider
}

// mistakeIn returns what to tell the submitter, or "", and the cluster by which it has judged; nil if that is not known.
func (v *verifier) mistakeIn(job *policy.Job) (mistake string, c *model.Cluster) {
	find := func(c *model.Cluster) string {
		if c == nil {
			return v.typos.Find(v.bare, job)
		}
		return v.mistakes.Find(c, job)
	}
	c = v.cluster.Cluster()
	if mistake = find(c); mistake != "" && find(nil) == "" { // it depends on the hosts
		if mistake == v.lastMistake {
			c = v.cluster.Recent()
		} else {
			c = v.cluster.Fresh()
		}
		mistake = find(c)
		v.lastMistake = mistake
	}
	return mistake, c
}

// byCards takes a GPU job that the policy accepts, and refuses its mistakes or has it placed.
func (v *verifier) byCards(verdict *policy.Verdict) {
	mistake, c := v.mistakeIn(&verdict.Job)
	if mistake != "" {
		*verdict = policy.Refuse(cardsRule, mistake)
		return
	}
	if c == nil || v.place == nil {
		return
	}
	if placed, changes := v.place(c, verdict.Job); changes != nil {
		verdict.Job, verdict.Changes = placed, append(verdict.Changes, changes...)
		verdict.Rules = append(verdict.Rules, placementRule)
	}
}

const (
	accept        = "RESULT STATE ACCEPT\n"
	placementRule = "placement"
	cardsRule     = "cards"
)

// answer returns a job's log lines and corrections, and then exactly one RESULT. They are valid until
// the next call. reads is the pipes' count of those.
func (v *verifier) answer(s *submission, reads int) []byte {
	if !v.withoutPolicy {
		return v.judge(s)
	}
	reply, err := v.judgeGuarded(*s, reads)
	if err != nil {
		go v.log("job " + text.Cut(s.id, 40) + " is accepted unchecked: " + err.Error())
		return []byte(accept)
	}
	return reply
}

func (v *verifier) say(parts ...string) {
	for _, part := range parts {
		v.reply = append(v.reply, part...)
	}
	v.reply = append(v.reply, '\n')
}

func (v *verifier) judge(s *submission) []byte {
	v.reply = v.reply[:0]
	job := s.toJob()
	job.AtClient = s.context == "client"
	v.cluster.Arrive(job.AtClient)
	verdict, waits := v.spreadAndEnforced(s, &job), false
	if verdict.Refusal == "" && s.uncheckable == "" && v.site != nil && known.ConcernsGPUs(v.site, &verdict.Job) {
		if v.reachShares(s, &verdict); verdict.Refusal == "" && !v.hasLostItsZero(s, &verdict.Job) {
			verdict.Job.HasBudget = !job.AtClient && v.budgets.Cover(verdict.Job.User.Name, verdict.Job.Project)
			v.byCards(&verdict)
		}
		if verdict.Refusal == "" && v.budgets.Budgets != nil {
			waits = v.byBudget(&verdict)
		}
	}
	// A mistake would explain such a refusal better. A job for cards on any hosts has no count to judge by.
	if verdict.RefusesKindOfCard() && v.site != nil && !spread.Concerns(v.site, &job) {
		if mistake, _ := v.mistakeIn(&job); mistake != "" {
			verdict = policy.Refuse(cardsRule, mistake)
		}
	}
	corrections := make([]parameter, 0, 16)
	if verdict.Refusal == "" {
		corrections = s.launch.keepArguments(&verdict, s.corrections(corrections, &job, &verdict.Job))
	}
	if slices.ContainsFunc(corrections, func(p parameter) bool { return len(p.name)+len(p.value) >= maxCorrection }) {
		if v.withoutPolicy || v.policy.Mode == policy.Warn {
			return append(v.reply, accept...)
		}
		corrections, verdict = nil, policy.Refuse("protocol",
			fmt.Sprintf("This job's -l is longer than the limit of %d bytes. Shorten it", maxCorrection))
	}
	if verdict.Refusal == "" && len(corrections) == 0 && !waits {
		return append(v.reply, accept...)
	}
	state, action, detail := outcome(&verdict)
	if !slices.Equal(verdict.Rules, []string{placementRule}) { // which nearly every GPU job gets
		v.report(s, &job, &verdict, action, detail)
	}
	if verdict.Refusal == "" {
		v.reply = s.jobContext.appendNote(v.reply, detail)
		v.sayTotal(&job, &verdict.Job)
	}
	for _, correction := range corrections {
		v.say("PARAM ", correction.name, " ", correction.value)
	}
	v.say("RESULT STATE ", state, " ", detail)
	return v.reply
}

// report logs a verdict that refuses or changes a job, in the words of its outcome.
func (v *verifier) report(s *submission, job *policy.Job, verdict *policy.Verdict, action, detail string) {
	entry := action + " job " + text.Cut(cmp.Or(s.id, s.name), 40) +
		" of " + text.Cut(job.User.Name, 40) +
		" (" + text.Cut(describe(s, job), 500) + ")" +
		" by " + strings.Join(verdict.Rules, ", ") + ": " + detail
	v.log(entry)
	// qsub prints a client JSV's log on standard output, where it would spoil -terse.
	if s.context != "client" || s.verify == "v" || s.verify == "p" {
		v.say("LOG INFO ", entry)
	}
}

// outcome words a verdict that refuses or changes a job: the protocol's state, the log's verb,
// and one line of detail.
func outcome(verdict *policy.Verdict) (state, action, detail string) {
	switch {
	case verdict.Temporary:
		state, action, detail = "REJECT_WAIT", "refused", verdict.Refusal
	case verdict.Refusal != "":
		state, action, detail = "REJECT", "refused", verdict.Refusal
	default:
		state, action, detail = "CORRECT", "corrected", strings.Join(verdict.Changes, " ")
	}
	return state, action, message(detail)
}

// message makes text fit for a RESULT. Open Cluster Scheduler's qmaster takes that for a format of printf.
func message(detail string) string {
	detail = strings.ReplaceAll(strings.TrimSpace(detail), "\n", " ")
	return text.Cut(strings.ReplaceAll(detail, "%", "％"), maxMessage)
}

// describe returns the job's request for the log, as options of qsub.
func describe(s *submission, job *policy.Job) string {
	request := make([]string, 0, 18)
	for _, option := range [][2]string{
		{"-l", job.Global.Resources}, {"-q", job.Global.Queues}, {"-P", job.Project}, {"-ar", job.Reservation},
		{"slots", strings.Trim(s.minSlots+"-"+s.maxSlots, "-")},
		{"master -l", job.Master.Resources}, {"-masterq", job.Master.Queues},
		{"slave -l", job.Slave.Resources}, {"slave -q", job.Slave.Queues},
	} {
		if option[1] != "" {
			request = append(request, option[0], option[1])
		}
	}
	return cmp.Or(strings.Join(request, " "), "no request")
}
