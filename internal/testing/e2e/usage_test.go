package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"gpusensor/internal/admin/accounting"
	usagereport "gpusensor/internal/admin/report"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// addProject lets every user submit to it.
func addProject(c *testcell.Cell, name string) {
	c.Master.Run(`printf '%s %s\n' name ` + name + ` oticket 0 fshare 0 acl NONE xacl NONE >project
		qconf -Aprj project`)
}

// awaitSamples waits until the job's figures have enough samples for advice on that many cards.
func awaitSamples(host *testcell.Host, job string, cards int) {
	host.Await(fmt.Sprintf(`[ $(gpusensor job %s --json | grep -cE '"samples": ([5-9]|[0-9]{2,})') = %d ]`, job, cards))
}

func awaitEnd(host *testcell.Host, job string) (report accounting.JobReport, err error) {
	host.Await("gpusensor job " + job + ` --json | grep -q '"running": false'`)
	err = json.Unmarshal([]byte(host.Run("gpusensor job "+job+" --json 2>/dev/null")), &report)
	return report, err
}

func TestJobAndUsageAnswerOnASubmitHost(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Nodes[1].GPUs.Fill(2, testdriver.T4)
	equip(c, "", []int{4})
	addProject(c, "vision")
	alice, bob, cards := c.Master.As("alice"), c.Master.As("bob"), &c.Nodes[0].GPUs.Cards
	wantFailure(t, alice, "gpusensor job 99", 1, "no record of job 99")

	job, _ := hold(alice, "-l gpu=4 -P vision -N 'lr<1&b>2'")
	cards[0].Utilization, cards[0].Used, cards[1].Utilization, cards[1].Used = 100, 3<<30, 90, 2<<30
	awaitSamples(bob, job, 4)
	wantText(t, bob.Run("gpusensor job "+job), "(lr<1&b>2) of alice, project vision, queue all.q",
		"node01: NVIDIA H100", "running since",
		"███", "3G of ", "2 of its 4 GPUs have not been used so far. Request 2,", "(-l cuda.model=Tesla_T4)")
	wantText(t, bob.Run("gpusensor usage --cluster --by project --csv"), "\nvision,1,")
	waiting, plain := submit(alice, "-l gpu=4 probe"), submit(alice, "-h probe")
	wantFailure(t, alice, "gpusensor job "+waiting, 1, "has not started")
	wantFailure(t, alice, "gpusensor job "+plain, 1, "requests no GPU")
	alice.Run("qdel " + waiting + " " + plain)
	cards[0].Millijoules += 7_200_000
	finish(alice, job)
	report, err := awaitEnd(alice, job)
	must(t, err)
	got := fmt.Sprint(len(report.Runs), *report.Total.Energy, report.Array, report.Parallel, report.Lacking)
	wantEqual(t, got, "1 7200 false false []")

	for _, command := range []string{"job " + job, "status --cluster"} {
		wantFailure(t, alice, "gpusensor "+command+" >/dev/full", 1, "no space left")
	}

	array := submit(bob, "-t 1-3 -l gpu=1 probe")
	finish(bob, array)
	c.Write("spread", "qrsh -inherit $(awk 'NR == 2 { print $1 }' $PE_HOSTFILE) true\n")
	c.Master.Run(`qconf -sc | sed '/^gpu /s/ \(JOB\|HOST\) / YES /' >complexes; qconf -Mc complexes`)
	parallel := submit(alice, "-pe mpi 2 -l gpu=1,cuda.model='*' -P vision spread")
	finish(alice, parallel)
	alice.Await(`[ $(gpusensor job ` + parallel + ` | grep -c '^node0[12]: .* from ') = 2 ] &&
		[ $(gpusensor job ` + array + ` | grep -c '^task . on .* from ') = 3 ]`)
	wantNoText(t, alice.Run("gpusensor job "+array+".2"), "task 1", "task 3")
	wantEqual(t, alice.Run("gpusensor usage --cluster --since 1d --by project,queue,user --csv | cut -d, -f1-4"),
		"project,queue,user,records\nNONE,all.q,bob,3\nvision,all.q,alice,3")

	wantNoText(t, alice.Run("gpusensor job "+parallel), "of its 2 hosts")
	lazy := submit(alice, "-pe mpi 2 -l gpu=1,cuda.model='*' probe")
	finish(alice, lazy)
	alice.Await("gpusensor job " + lazy + " | grep -q 'It held 1 GPU on node0. for .* without starting a task there'")
	wantEqual(t, alice.Run("gpusensor usage --cluster --by job --csv | grep ^"+lazy+", | cut -d, -f3"), "2")

	failing, _ := hold(alice, "-l gpu=4")
	cards[2].UncorrectedECC = 2
	finish(alice, failing)
	alice.Await("gpusensor job " + failing + " | grep -q 'node01: GPU 2 failed'")
	wantText(t, c.Master.Run("gpusensor doctor || true"), "ok     usage records")
}

func TestReportJoinsRecordsAndHistory(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	equip(c, "", []int{2})
	alice := c.Master.As("alice")
	withMail(c)
	c.Master.Run(`printf '%s %s\n' name physics type DEPT fshare 0 oticket 0 entries @alice >list; qconf -Au list`)
	tendUntil(c, "gpusensor events >/dev/null")
	since := c.Master.Run("sleep 1; date +%FT%T%:z")

	// Grid Engine gives a job that is requeued like this a new time of submission.
	c.Write("again", `[ "$RESTARTED" = 1 ] || exit 99`+"\n")
	job := submit(alice, "-l gpu=1 again")
	alice.Await("[ $(gpusensor job " + job + " | grep -c '^node01: .* from ') = 2 ]")
	c.Nodes[0].GPUs.Cards[1].UncorrectedECC = 2
	tendUntil(c, "gpusensor events | grep -q 'GPU 1 is out of service'")

	var figures usagereport.Report
	printed := alice.Run("gpusensor usage --cluster --since " + since + " --html page.html --json 2>/dev/null")
	must(t, json.Unmarshal([]byte(printed), &figures))
	var rows []string
	for _, row := range figures.Rows {
		if row.Day == "" {
			rows = append(rows, string(row.By)+" "+row.Name)
		}
	}
	const model = "NVIDIA H100 80GB HBM3"
	wantEqual(t, strings.Join(rows, ", "), "total , card_model "+model+", project NONE, "+
		"department physics, user alice, model "+model+", card node01:1 "+model)
	total, seconds := figures.Rows[0], figures.Until.Sub(figures.Since).Seconds()
	wantEqual(t, fmt.Sprint(*total.Jobs, *total.Installed/seconds, *total.Faulty > 0), "1 2 true")
	wantText(t, alice.Run("cat page.html"), "2.0 cards on average", "<bdi>alice</bdi>")
}

func TestInstancesAndSharesHaveTheirOwnFigures(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	node, alice := c.Nodes[0], c.Master.As("alice")
	node.GPUs.Fill(3, testdriver.A100)
	node.GPUs.Partition(1, "1g.10gb", "3g.40gb")
	node.EnableMIG()
	c.Write("holder", sharerScript)
	c.Write("probe", probeScript)
	c.Master.Run("gpusensor setup --queue all.q --share node01:2")
	cards := &node.GPUs.Cards
	cards[0].Utilization, cards[0].Used, cards[2].Utilization = 40, 2<<30, 90
	jobs := map[string]string{}
	for _, request := range []string{"gpu=1", "mig.3g.40gb=1", "gpu_mem=40G", "gpu_mem=8G"} {
		jobs[request] = submit(alice, "-l "+request+" holder")
	}
	useMemory(t, c, jobs["gpu_mem=40G"], 36<<30)
	alice.Await("[ -s pid." + jobs["mig.3g.40gb=1"] + " ]")
	cards[1].Instances[1].SetProcess(77, 3<<30)
	for request, want := range map[string][]string{
		"gpu=1":         {"a MIG instance (-l mig.1g.10gb=1), or a share (-l gpu_mem=3G)"},
		"mig.3g.40gb=1": {"80GB 3g.40gb, ", "MEMORY IN USE", "3G of 39.8G", "a MIG instance (-l mig.1g.10gb=1)"},
		"gpu_mem=40G":   {"80GB share, ", "36G of 40G"},
		"gpu_mem=8G":    {"0G of 8G", "Its share has not been used so far."},
	} {
		awaitSamples(alice, jobs[request], 1)
		alice.Await("gpusensor job " + jobs[request] + " | grep -qF '" + want[len(want)-1] + "'")
		wantText(t, alice.Run("gpusensor job "+jobs[request]), want...)
	}

	// That the driver cannot tell a process's memory is no fault of the card's.
	useMemory(t, c, jobs["gpu_mem=40G"], 0)
	node.Await("grep -qs 'not watched' $CELL/spool/node01/active_jobs/" + jobs["gpu_mem=40G"] + ".1/gpusensor.incidents")
	fractions := map[string]float64{"gpu=1": 1, "mig.3g.40gb=1": 0.5, "gpu_mem=40G": 0.5, "gpu_mem=8G": 0.1}
	for request, fraction := range fractions {
		if output := finish(alice, jobs[request]); request == "gpu_mem=40G" {
			wantText(t, output, "was not watched: the driver does not tell")
		}
		report, err := awaitEnd(alice, jobs[request])
		must(t, err)
		run := report.Runs[0]
		if math.Abs(report.Total.GPUSeconds/run.Seconds-fraction) > 0.02 || run.Incidents != nil {
			t.Errorf("%s: %v GPU seconds for %+v", request, report.Total.GPUSeconds, run)
		}
	}
	byModel := alice.Run("gpusensor usage --cluster --by model --csv | cut -d, -f1,2 | sed 's/.*80GB/A100/'")
	wantEqual(t, byModel, "model,records\nA100,1\nA100 3g.40gb,1\nA100 share,2")
}

func TestFileServerThatIsFullOrHangs(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--usage-dir $CELL/shared", 1, 1)
	node, alice := c.Nodes[0], c.Master.As("alice")
	const onNode, count = "-l gpu=1,h=node01 probe", "gpusensor usage --cluster --by host --csv | cut -d, -f1,2"
	awaitRecords := func(records int) {
		alice.Await(fmt.Sprintf(`[ "$(%s 2>&1)" = $'host,records\nnode01,%d' ] &&
			! grep -q running $CELL/shared/node01/summary.json`, "{ "+count+"; }", records))
	}
	wantHeldUp := func() {
		alice.Await("qhost -h node01 -F cuda.usageLag | grep -q 'usageLag=[1-9]'")
		wantEqual(t, runJob(alice, onNode), "visible=0 host=0 open=0ctl")
		wantText(t, alice.Run("gpusensor usage --cluster --timeout 5s"), "records may be lacking from node01")
		wantFailure(t, c.Master, "gpusensor doctor", 1, "WRONG  usage records: ", "node01")
	}
	runJob(alice, onNode)
	awaitRecords(1)

	// Only this host sees a full file system there.
	node.Run(`cd $CELL/shared
		mount -t tmpfs -o size=4k,uid=$(id -u sgeadmin),mode=755 full node01
		cat /dev/zero >node01/filler 2>/dev/null || true`)
	runJob(alice, onNode)
	wantHeldUp()
	wantText(t, node.Syslog(), "cannot be copied to the shared folder", "no space left")
	node.Run("umount -l $CELL/shared/node01")
	awaitRecords(3)

	// Opening a FIFO blocks, as a file on a server that hangs does.
	node.Run("cd $CELL/shared/node01; mkfifo -m 666 hang; ln hang next; mv next summary.json")
	runJob(alice, onNode)
	wantHeldUp()
	node.Run("cd $CELL/shared/node01; rm summary.json; : <>hang; rm hang")
	awaitRecords(5)
	wantText(t, c.Master.Run("gpusensor doctor || true"), "ok     usage records")
	wantNothingLeft(t, c)
}

func TestUsageOutlastsRunAndAReboot(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 1)
	node, alice := c.Nodes[0], c.Master.As("alice")
	holdUntilSaved := func() string {
		job, _ := hold(alice, "-l gpu=1")
		node.Await(`grep -q 'job":` + job + `,.*samples.:[1-9]' /var/log/gpusensor/pending.node01.json`)
		return job
	}
	job := holdUntilSaved()
	node.Run("rm -r /run/gpusensor")
	node.Await("[ -e /run/gpusensor/tallies/" + job + ".1 ]")
	wantText(t, node.Syslog(), "the usage of job "+job+".1 was removed from /run/gpusensor")
	finish(alice, job)
	report, err := awaitEnd(alice, job)
	must(t, err)
	got := fmt.Sprint(report.Total.Records, " ", report.Runs[0].Queue, " ", report.Runs[0].CutShort)
	wantEqual(t, got, "1 all.q false")

	job = holdUntilSaved()
	reboot(node)
	report, err = awaitEnd(alice, job)
	must(t, err)
	wantEqual(t, fmt.Sprint(report.Total.Records, " ", report.Advice[0].Kind), "1 cut_short")
}

func TestHostWithoutHooksIsNamed(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q", 1, 1)
	alice := c.Master.As("alice")
	c.Master.Run("for hook in prolog epilog; do qconf -mattr queue $hook NONE all.q@node02; done")
	recorded, _ := hold(alice, "-l gpu=1,h=node01")
	unrecorded := submit(alice, "-l gpu=1,h=node02 -b y sleep 600")
	alice.Await(`gpusensor job ` + recorded + ` &&
		qstat -s r | grep -q node02 &&
		[ -s $SGE_ROOT/${SGE_CELL:-default}/common/gpusensor.usage/node02/summary.json ]`)
	alice.Await(`[ -z "$(gpusensor usage --cluster 2>&1 >/dev/null)" ]`)

	// Both hosts seem to have written long after their jobs started.
	c.Master.Await(`sed -i 's/"written":"2/"written":"3/' $SGE_ROOT/${SGE_CELL:-default}/common/gpusensor.usage/*/summary.json
		gpusensor usage --cluster 2>&1 | grep 'lacking from node02: a GPU job runs there without a record'`)
	alice.Run("qdel " + unrecorded)
	finish(alice, recorded)
}

func TestUsageFolderThroughSetupAndUninstall(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(1, testdriver.H100)
	master, alice := c.Master, c.Master.As("alice")
	const chosen = "$SGE_ROOT/${SGE_CELL:-default}/common/gpusensor.usage"
	wantFailure(t, alice, "gpusensor usage --cluster", 1, "no shared folder", "setup --usage-dir")
	wantFailure(t, master, "gpusensor setup --usage-dir here", 2, "absolute path")
	wantFailure(t, master, "gpusensor setup --usage-dir /not/mounted", 1,
		"cannot collect usage records in /not/mounted")
	wantFailure(t, master, "gpusensor setup --usage-dir /tmp", 1, "every user can write to /tmp")
	wantText(t, master.Run("gpusensor setup --dry-run; [ ! -e "+chosen+" ]"), "collect the hosts' usage records in /")
	master.Run("gpusensor setup --sensor-only")
	master.Await("[ -s " + chosen + "/node01/summary.json ]")
	wantText(t, alice.Run("gpusensor usage --cluster 2>&1"), "only jobs in queues that have the hooks")
	master.Run("gpusensor uninstall --all; [ ! -e " + chosen + " ]")

	// Records from before there was a folder arrive too.
	c.Nodes[0].Run(`mkdir -p /var/log/gpusensor
		echo '{"version":1,"host":"node01","job":5,"user":"carol","gpus":[{}],"seconds":60}' |
			gzip >/var/log/gpusensor/usage.jsonl.1.gz`)
	equip(c, "", nil)
	const hasCarol = "gpusensor usage --cluster --csv | grep -q ^carol,1,60,"
	alice.Await(hasCarol)
	wantText(t, master.Run("gpusensor setup --usage-dir $CELL/moved/"),
		"caution: the hosts copy only what their logs still have")
	alice.Await(hasCarol)
	wantText(t, master.Run("gpusensor setup"), "Nothing to change")
	modes := master.Run("stat -c '%U %a' $CELL/moved $CELL/moved/node01/jobs-0.jsonl")
	wantEqual(t, modes, "sgeadmin 755\nsgeadmin 644")

	wantText(t, master.Run("gpusensor setup --usage-dir none"), "stop collecting usage records")
	wantText(t, master.Run("gpusensor setup"), "Nothing to change")
	job := submit(alice, "-l gpu=1 probe")
	finish(alice, job)
	wantText(t, c.Nodes[0].As("alice").Run("gpusensor job "+job), "node01: NVIDIA H100")
	wantText(t, master.Run("gpusensor setup --usage-dir $CELL/moved; gpusensor uninstall --all"), "moved are kept")
	wantText(t, alice.Run("gpusensor usage $CELL/moved --csv"), "\ncarol,1,60,")
}
