package e2e

import (
	"strings"
	"testing"
)

// ownProlog tells what it can open, and how its job's early prolog fares. It stands in for
// SCRIPT_TIMEOUT, which Son of Grid Engine lacks.
const ownProlog = `#!/bin/sh
$SGE_O_WORKDIR/probe
[ -z "$KILL" ] || kill -KILL $(pgrep -P $(cat $SGE_JOB_SPOOL_DIR/pid) -f early-prolog)
[ -z "$LIMIT" ] || sed -i "s/^script_timeout=.*/script_timeout=$LIMIT/" $SGE_JOB_SPOOL_DIR/config
sleep ${SLEEP:-0}
`

func TestJobWithoutGPUsBehindTheSitesScripts(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, "true")
	node, alice := c.Nodes[0], c.Master.As("alice")
	shepherd := "#!/bin/bash\nCELL/work/probe >CELL/work/shepherd.saw\nexec $SGE_ROOT/bin/$SGE_ARCH/sge_shepherd -bg\n"
	c.Master.Run(editGlobal("shepherd_cmd", c.Write("shepherd", strings.ReplaceAll(shepherd, "CELL", c.Dir))) +
		editGlobal("execd_params", "ENABLE_ADDGRP_KILL=false,SCRIPT_TIMEOUT=20") +
		addQueue("own.q", "prolog root@"+c.Write("own", ownProlog)) + "gpusensor setup")
	letExecdCatchUp(c)

	// qmaster is asked once, and not by the prolog, whose parent would be the guard.
	node.Run(`cd $SGE_ROOT/bin; cp -L $SGE_ARCH/qstat $CELL/work/qstat.real
		printf '#!/bin/sh\ntr "\\0" " " </proc/$PPID/cmdline >>%s/asked\nexec %s/qstat "$@"\n' $CELL/work $CELL/work/real >$CELL/work/spy
		chmod +x $CELL/work/spy; mkdir $CELL/work/real; mv $CELL/work/qstat.real $CELL/work/real/qstat
		mount --bind $CELL/work/spy $SGE_ARCH/qstat`)
	askedBy := func() string { return c.Master.Run("cat asked; rm asked") }
	wantEqual(t, runJob(alice, "-q all.q probe"), noGPUs)
	wantEqual(t, c.Master.Run("cat shepherd.saw"), untouched)
	wantEqual(t, askedBy(), "gpusensor early-prolog")
	wantEqual(t, runJob(alice, "-q own.q probe"), untouched+"\n"+noGPUs)
	wantEqual(t, askedBy(), "gpusensor early-prolog")

	wantEqual(t, runJob(alice, "-q own.q -v KILL=1 probe"), untouched+"\n"+noGPUs)
	wantText(t, askedBy(), "gpusensor-hook prolog")

	// The guard takes only root's word that a job is confined.
	node.As("alice").Run(`perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(Local => "\0not-roots", Listen => 1) or die;
		open F, ">listening"; print { $s->accept } "1"' >/dev/null 2>&1 &`)
	node.Await("[ -e listening ]")
	wantFailure(t, node, "gpusensor-hook prolog --early not-roots", 1, "no sge_shepherd above it")

	// Only qmaster knows of a default.
	c.Master.Run(`qconf -sc | awk '$1 == "gpu" { $7 = 1 } 1' >complexes; qconf -Mc complexes`)
	wantEqual(t, runJob(alice, "-q own.q probe"), untouched+"\nvisible=0 host=0 open=3ctl")

	// The site's prolog and the wait for the lock would come to more than the shepherd allows.
	node.Run("flock /run/gpusensor/lock " +
		"sh -c 'touch locked; until [ -e unlock ]; do sleep 0.1; done' >/dev/null 2>&1 &")
	node.Await("[ -e locked ]")
	job := submit(alice, "-q own.q -l gpu=0 -v SLEEP=2,LIMIT=20 probe")
	c.Master.Await("grep -q 'is requeued: cannot lock' out." + job + " || qselect -qs E")
	c.Master.Run("qdel " + job + "; touch unlock")

	// So would the site's prolog and a common directory that hangs.
	node.Run("cd $SGE_ROOT/default/common; mkfifo hang; mv gpusensor.site good; ln hang gpusensor.site")
	job = submit(alice, "-q own.q -l gpu=1 -v SLEEP=2,LIMIT=7 probe")
	// That is less than the guard's own limit.
	const tooLate = "in time, so the job is requeued"
	c.Master.Run(`timeout 100 sh -c "until grep -qs '` + tooLate + `' out.` + job + `; do sleep 0.2; done"`)
	node.Run("qdel " + job + "; cd $SGE_ROOT/default/common; mv good gpusensor.site; : <>hang")
	wantNothingLeft(t, c)
}
