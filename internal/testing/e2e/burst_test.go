package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func TestABurstOfJobsGetsItsVerdicts(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(2, testdriver.T4)
	alice := c.Master.As("alice")
	c.Master.Run("gpusensor setup")

	// burst submits so many good jobs and as many mistaken ones at once.
	const each = 12
	burst := func(mistake, meant string) {
		t.Helper()
		said := alice.Run(fmt.Sprintf(`for i in {1..%d}; do
			qsub -h -b y -l gpu=2 true & qsub -h -b y -l %s true &
			done 2>&1 | cat`, each, mistake))
		if strings.Count(said, "has been submitted") != each || strings.Count(said, "Use -l "+meant) != each {
			t.Fatalf("-l %s:\n%s", mistake, said)
		}
	}
	burst("gpu=1,cuda.mem=16", "gpu=1,cuda.mem=16G") // these start the JSVs, which know no hosts yet
	for range each {
		wantFailure(t, alice, "qsub -h -b y -l gpu=4 true", 1, "Use -l gpu=2")
	}
	alice.Run("qdel -u alice")
	burst("gpu=4", "gpu=2")
	burst("gpu=1,cuda.model=t4", "gpu=1,cuda.model='*t4*'")
	placed := alice.Run(`for job in $(qstat | awk 'NR > 2 { print $1 }'); do qstat -j $job | grep '^reserve:'; done`)
	wantEqual(t, strings.Count(placed, "reserve:"), 2*each)
}
