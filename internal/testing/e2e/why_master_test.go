package e2e

import (
	"strings"
	"testing"
)

// Son of Grid Engine gives the last two slots of node03 to other tasks, and then finds none for the
// master. Open Cluster Scheduler starts the job.
func TestWhyPromisesNoTimeToAMasterThatIsCrowdedOut(t *testing.T) {
	t.Parallel()
	c := everyKindOfUnit(t)
	holders := c.occupy(c.bob, "-l gpu_mem=60G,h_rt=1:0:0", "-q all.q@node03 -pe smp 6")
	id, output := c.wantWhy("-l gpu_mem=50G -pe mpi 12", "asks for a share of 50G")

	c.bob.Run("qdel " + holders[0])
	c.Master.Await("! qstat -j " + holders[0])
	if strings.Contains(output, "Enough should be free") {
		c.Master.Await("qstat -u alice -s r | grep -w " + id)
	} else {
		c.wantWhyOf(id, "the hosts that could take its master task have too few slots free")
	}
}
