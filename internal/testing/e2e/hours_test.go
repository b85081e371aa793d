package e2e

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/testing/testcell"
)

func standingOf(t testing.TB, user *testcell.Host) (standing tended.Standing) {
	t.Helper()
	must(t, json.Unmarshal([]byte(user.Run("gpusensor limits --json")), &standing))
	return standing
}

func chargedSeconds(t testing.TB, user *testcell.Host, flags string) float64 {
	t.Helper()
	var sums struct {
		Total struct {
			Charged float64 `json:"charged_seconds"`
		}
	}
	must(t, json.Unmarshal([]byte(user.Run("gpusensor usage --cluster --json "+flags)), &sums))
	return sums.Total.Charged
}

func TestLightUserGoesFirstAndUninstallTakesThatBack(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	alice, bob := c.Master.As("alice"), c.Master.As("bob")
	before := c.Master.Run(wholeConfiguration + "; qconf -ssconf")
	equip(c, "", []int{1})
	wantFailure(t, c.Master, "gpusensor setup --fair-share --check", 2,
		"order the waiting GPU jobs", "set weight_ticket to 2.000000")
	exported := c.Master.Run(`gpusensor setup --fair-share
		gpusensor setup --check
		gpusensor setup --export`)
	wantText(t, exported, "fair_share: true")

	running, _ := hold(alice, "-l gpu=1")
	heavy := submit(alice, "-l gpu=1 holder")
	c.Master.Run("qmod -d all.q; sleep 2")
	withoutGPU, light := submit(alice, "probe"), submit(bob, "-l gpu=1 holder")
	laterWithoutGPU, managed := submit(bob, "probe"), submit(bob, "-h -l gpu=1 probe")
	c.Master.Run("qalter -ot 7 " + managed)
	tendUntil(c, "gpusensor why "+heavy+" | grep -q 'Fair share'")
	wantText(t, alice.Run("gpusensor why "+heavy),
		"Fair share puts the later job "+light+" ahead of it: alice has rank 2 of 2, with 100% of the recent use for a share of 50%.")
	limits := strings.Join(strings.Fields(alice.Run("gpusensor limits")), " ")
	wantText(t, limits, "1 bob 50.0% 0.0% 0 2 alice 50.0% 100.0%")
	const inTurn = "qstat -u '*' -s p | awk 'NR > 2 && $5 == \"qw\" { print $1 }' | xargs"
	wantEqual(t, c.Master.Run(inTurn), strings.Join([]string{light, heavy, withoutGPU, laterWithoutGPU}, " "))

	c.Master.Run("qmod -e all.q")
	finish(alice, running)
	bob.Await("grep -q visible out." + light)
	wantEqual(t, jobState(c, heavy), "qw")
	if c.OCS {
		c.Master.Await("qacct -j " + running + " | grep -q gpu_seconds")
		var seconds float64
		_, err := fmt.Sscan(c.Master.Run("qacct -j "+running+" | awk '/gpu_seconds/ { print $2 }'"), &seconds)
		must(t, err)
		wantEqual(t, seconds, recordOf(t, c.Nodes[0], running).Seconds)
		wantText(t, c.Master.Run("qacct -j "+running), "gpu_joules")
	}

	const tickets = `qstat -u '*' -ext -xml |
		sed -n 's|.*<JB_override_tickets>\([1-9][0-9]*\)<.*|\1|p' | sort -n | xargs`
	bob.Run("qresub -h u " + light)
	wantEqual(t, c.Master.Run(tickets), "7 993 993")
	wantText(t, c.Master.Run("gpusensor uninstall"), "take back fair share's tickets from the jobs "+light)
	wantEqual(t, c.Master.Run(tickets), "7")
	c.Master.Run("qdel -u alice,bob")
	c.Master.Await(`[ -z "$(qstat -u '*')" ]`)
	c.Master.Run("gpusensor uninstall --all; [ ! -e $SGE_ROOT/default/common/gpusensor.tended ]")
	wantEqual(t, c.Master.Run(wholeConfiguration+"; qconf -ssconf"), before)
}

func TestProjectStopsAtItsBudget(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4)
	alice, bob := c.Master.As("alice"), c.Master.As("bob")
	withMail(c)
	// At this weight a second is charged as a hundredth of an hour.
	budget := func(hours string) string {
		return setPolicy("{weights: {h100: 36}, budgets: [{project: vision, hours: " + hours + ", per: month}]}")
	}
	addProject(c, "vision")
	addProject(c, "other1")
	c.Master.Run(budget("0.05") + quotaOfOneRule("own", "users bob to gpu=3") + "gpusensor tend")
	wantNoText(t, c.Master.Run("gpusensor doctor"), "not enforced")

	// A burst gets no more cards than the budget has hours, and a job that runs is not ended.
	array := submit(alice, "-P vision -t 1-4 -l gpu=1 holder")
	tendUntil(c, "grep -q 100% subjects")
	wantEqual(t, alice.Run("qstat -s r | grep -c holder"), "1")
	turn := time.Now().AddDate(0, 1, 1-time.Now().Day()).Format(time.DateOnly)
	wantText(t, c.Master.Run("cat mail"), "project vision has used 0.", " of 0.05 GPU hours", "wait until "+turn)
	wantEqual(t, c.Master.Run("gpusensor tend --dry-run"), "Nothing to do.")

	// Whoever submits is told, and neither qrls nor qalter lets the job start.
	c.Master.Run("ln -s gpusensor $CELL/bin/gpusensor-jsv")
	const withClientJSV = "-jsv $CELL/bin/gpusensor-jsv -P vision -l gpu=1 probe"
	wantText(t, bob.Run("script -qc 'qsub -w v "+withClientJSV+"' /dev/null || true"),
		"This job waits for a budget: project vision has used")
	late := submit(bob, withClientJSV)
	moved := submit(bob, "-h -P other1 -l gpu=1 probe")
	held := submit(bob, "-P vision -l gpu=1 probe")
	bob.Run("qalter -P vision " + moved + "; qrls " + moved + " " + late)
	c.Master.Run("qhold -h o " + held)
	wantText(t, bob.Run("qstat -j "+late), "waits for a budget: project vision has used", turn)
	wantText(t, bob.Run("gpusensor why "+late), "waits for a budget: project vision has used", "it can start on "+turn)
	wantText(t, bob.Run("gpusensor why "+held), "on hold by an operator", "Besides: Job "+held+" waits for a budget")
	wantFailure(t, bob, "qlogin -P vision -l gpu=1", 1, "would have to wait for a budget: project vision has used")
	wantEqual(t, runJob(bob, "-P vision probe"), noGPUs)
	wantText(t, runJob(bob, "-P other1 -l gpu=1 probe"), "visible=0")
	alice.Run("touch stop." + array)
	alice.Await("! qstat -s r | grep -q holder")
	tendUntil(c, "grep -q 'to bob' subjects && ! gpusensor job --json "+array+" | grep -q 'running.: true'")
	c.Master.Run("gpusensor tend")
	wantEqual(t, jobState(c, late)+jobState(c, moved)+jobState(c, array), "qwqwqw")
	wantEqual(t, c.Master.Run("grep 100% subjects | sort"),
		"gpusensor: project vision has used 100% of the GPU budget to alice\n"+
			"gpusensor: project vision has used 100% of the GPU budget to bob")
	wantText(t, alice.Run("gpusensor limits; gpusensor events"), "GPU jobs wait", "at 100%: project vision has used")
	used := standingOf(t, alice).Budgets[0].Used * 3600
	charged := chargedSeconds(t, alice, "--month this --project vision")
	if math.Abs(used-charged) > 0.1 || charged < 0.05*3600 {
		t.Errorf("the budget has %v s, and usage %v", used, charged)
	}

	var ofJob accounting.JobReport
	must(t, json.Unmarshal([]byte(alice.Run("gpusensor job --json "+array)), &ofJob))
	wantEqual(t, *ofJob.Total.Charged, charged)
	wantFailure(t, bob, "qsub -w e -P vision -l gpu=1 probe", 1, "no suitable queues")

	large := submit(bob, "-P vision -l gpu=4 probe")
	c.Master.Run("qhold -h o " + late + " " + moved + " " + array + ";" + budget("3") + "gpusensor tend")
	wantText(t, c.Master.Run("cat mail"),
		"Your job "+large+" waits for a budget", "it can start only when the budget is raised")
	c.Master.Run("qrls -h o " + late + " " + moved + " " + array)

	// Without the site file tend cannot tell what counts cards, and leaves the quota as it is.
	quota := c.Master.Run("qconf -srqs gpusensor_project_budgets; mv" + siteFile + " site")
	wantFailure(t, c.Master, budget("2")+"gpusensor tend", 1, "gpusensor.site is gone")
	wantEqual(t, c.Master.Run("qconf -srqs gpusensor_project_budgets; mv site"+siteFile), quota)

	// Records that are gone are said, and a raised budget lets the jobs start. The operator's hold stays.
	c.Master.Run(budget("1000") + "rm" + usageDir + "/node01/jobs-*; gpusensor tend")
	wantText(t, alice.Run("gpusensor limits"), "More may have been used: records of node01 have been deleted")
	wantText(t, finish(bob, late)+finish(bob, moved), "visible=0")
	wantEqual(t, jobState(c, held), "hqw")
	wantText(t, c.Master.Run(budget("0")+"gpusensor tend; gpusensor uninstall"),
		"remove the resource quota gpusensor_project_budgets")
	wantEqual(t, c.Master.Run("qconf -srqsl"), "own")
}

// zoneFile returns one for TZ that is so many hours from UTC.
func zoneFile(c *testcell.Cell, hours int) string {
	header := "TZif" + strings.Repeat("\x00", 32) + "\x00\x00\x00\x01\x00\x00\x00\x02" // one offset, named Z
	offset := binary.BigEndian.AppendUint32(nil, uint32(int32(hours*3600)))
	return c.Write(fmt.Sprint("zone", hours), header+string(offset)+"\x00\x00Z\x00")
}

func TestJobStartsByItselfWhenThePeriodTurns(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2, 0)
	alice := c.Master.As("alice")
	withMail(c)
	// It is late afternoon in the one zone, and the next day in the other.
	now := time.Now().UTC()
	west := -12 + (28-now.Hour())%24 // so that the hour there is 16
	today := now.Add(time.Duration(west) * time.Hour)
	day := func(n int) string { return today.AddDate(0, 0, n).Format(time.DateOnly) }
	tendIn := func(hours int) string { return "TZ=" + zoneFile(c, hours) + " gpusensor tend; " }
	c.Master.Run(setPolicy(fmt.Sprintf("{weights: {h100: 36}, budgets: [{user: alice, hours: 0.02, from: %s, to: %s}, "+
		"{user: alice, hours: 50, from: %s, to: %s}]}", day(-1), day(0), day(1), day(9))) + tendIn(west))
	hold(alice, "-l gpu=1")
	c.Master.Await(tendIn(west) + "grep -q 100% subjects")
	waiting := submit(alice, "-l gpu=1 probe")

	// She holds more than the quota allows, which must not stop a job that asks for none.
	c.Write("where", "hostname; ./probe\n")
	withoutGPU := submit(alice, "-h -w e -l gpu=0 where")
	again := strings.Fields(alice.Run("qresub -h n " + withoutGPU))[2]
	alice.Run("qrls " + withoutGPU + " " + again)
	wantEqual(t, finish(alice, withoutGPU)+finish(alice, again), strings.Repeat("node01\n"+noGPUs, 2))
	wantEqual(t, jobState(c, waiting), "qw")

	c.Master.Run(tendIn(west + 12))
	wantText(t, finish(alice, waiting), "visible=0")
}

func TestProjectWithMoreSharesGoesFirst(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--fair-share", 3)
	alice, bob := c.Master.As("alice"), c.Master.As("bob")
	addProject(c, "vision")
	addProject(c, "speech")
	heavy, _ := hold(alice, "-P vision -l gpu=2")
	light, _ := hold(bob, "-P speech -l gpu=1")
	ofVision, ofSpeech := submit(alice, "-P vision -l gpu=1 holder"), submit(bob, "-P speech -l gpu=1 holder")
	firstInLine := func(job string) string {
		return "qstat -u '*' -ext -s p | awk 'NR == 3 { print $1 }' | grep -qx " + job
	}
	tendUntil(c, "gpusensor why "+ofVision+" | grep -q 'rank 2 of 2' && "+firstInLine(ofSpeech))

	c.Master.Run(setPolicy("{fair_share: {projects: {vision: 90, speech: 10}}}"))
	tendUntil(c, "[ $(gpusensor limits --json | grep -c '\"project\"') = 2 ] && "+firstInLine(ofVision))
	first := standingOf(t, bob).FairShare[0]
	wantEqual(t, fmt.Sprint(first.User, " ", first.Project, " ", first.Share, " ", first.Use > 0.5),
		"alice vision 0.9 true")
	finish(bob, light)
	alice.Await("grep -q visible out." + ofVision)
	wantEqual(t, jobState(c, heavy)+" "+jobState(c, ofSpeech), "r qw")
}

func TestFairShareCountsBesideTheSitesTicketsAndPriorities(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	alice, bob := c.Master.As("alice"), c.Master.As("bob")
	c.Master.Run(installersWeights + editScheduler("weight_tickets_functional", "10000"))
	c.Master.Run(editGlobal("auto_user_fshare", "100"))
	const weights = "qconf -ssconf | grep ^weight"
	before := c.Master.Run(weights)
	equip(c, "--fair-share", []int{1})
	wantEqual(t, c.Master.Run(weights), before)
	awaitOrder := func(jobs ...string) {
		t.Helper()
		tendUntil(c, `[ "$(qstat -u '*' -s p | awk 'NR > 2 { print $1 }' | xargs)" = '`+strings.Join(jobs, " ")+"' ]")
	}

	// By the site's policy alone the two are equal, and the earlier job goes first.
	used, _ := hold(alice, "-l gpu=1")
	c.Master.Run("qmod -d all.q; sleep 2")
	finish(alice, used)
	heavy, light := submit(alice, "-l gpu=1 probe"), submit(bob, "-l gpu=1 probe")
	awaitOrder(light, heavy)
	c.Master.Run("qalter -p 100 " + heavy)
	awaitOrder(heavy, light)
	c.Master.Run("qalter -p 0 " + heavy)
	awaitOrder(light, heavy)
	c.Master.Run("qconf -suser alice | sed 's/^oticket.*/oticket 50000/' >user; qconf -Muser user")
	awaitOrder(heavy, light)
}
