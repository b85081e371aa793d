package e2e

import "testing"

func TestRefusedScopeTakesTheSensorOfAnEarlierOneBack(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, "true")
	c.Nodes[1].Run("umount -l /sys/fs/cgroup")
	const everything = wholeConfiguration + "; ls $SGE_ROOT/default/common"
	before := c.Master.Run(everything)
	file := c.Write("intent.yaml", "version: 1\ncover: [{hooks: none}, {hosts: [node02]}]\n")
	wantFailure(t, c.Master, "gpusensor setup --from "+file, 1, "jobs cannot be kept to their cards on node02")
	wantEqual(t, c.Master.Run(everything), before)
}
