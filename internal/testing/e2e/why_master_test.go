package e2e

import "testing"

// The scheduler gives the last two slots of node03 to other tasks, and then finds none for the master.
func TestWhyPromisesNoTimeToAMasterThatIsCrowdedOut(t *testing.T) {
	t.Parallel()
	const request = "-l gpu_mem=50G -pe mpi 12"
	c := everyKindOfUnit(t)
	holders := c.occupy(c.bob, "-l gpu_mem=60G,h_rt=1:0:0", "-q all.q@node03 -pe smp 6")
	id, output := c.wantWhy(request, "asks for a share of 50G")
	wantNoText(t, output, "Enough should be free")

	c.bob.Run("qdel " + holders[0])
	c.Master.Await("! qstat -j " + holders[0])
	c.wantWhyOf(id, "the hosts that could take its master task have too few slots free")
}
