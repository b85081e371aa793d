package attribute

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpusensor/gpu"
	"gpusensor/internal/text"
)

func reportedAndRead(use Use) Use {
	of := func(row Row[Use]) string { return string(row.read(&use).appendTo(nil)) }
	return ParseUse(of(CardJobs), of(CardInstances), of(CardReason), of(CardSlow))
}

func TestUseIsReadBack(t *testing.T) {
	use := Use{
		Holders: []Holder{
			{Job: "17.1", User: "i_am.s0", Idle: gpu.Known(90 * time.Second), Instance: gpu.Known[uint64](0)},
			{Job: "18.2", User: "u1", ShareBytes: gpu.Known[uint64](10 << 30), UsedBytes: gpu.Known[uint64](0)},
		},
		Instances: []Instance{
			{Profile: "1g.10gb+me", GPUInstance: gpu.Known[uint64](7), TotalBytes: gpu.Known[uint64](9728 << 20)},
		},
		Slow:   "power brake",
		Reason: "drained: Lüfter, 100% + gpu_2 ~ <#4711>",
	}
	if difference := cmp.Diff(use, reportedAndRead(use)); difference != "" {
		t.Error(difference)
	}
}

func TestHoldersThatDoNotFitAreCounted(t *testing.T) {
	var use Use
	for n := range 100 {
		use.Holders = append(use.Holders, Holder{Job: strconv.Itoa(n) + ".1", User: "a/b:" + strings.Repeat("c", n)})
	}
	read := reportedAndRead(use)
	if len(read.Holders) < 10 || len(read.Holders)+read.Unlisted != 100 || read.Holders[1].User != "a_b_c" {
		t.Errorf("%+v", read)
	}
}

func TestLongReasonIsCutBetweenCharacters(t *testing.T) {
	for lead := range 6 {
		reason := strings.Repeat("x", lead) + strings.Repeat("ü", 200)
		read := reportedAndRead(Use{Reason: reason}).Reason
		if len(read) < 150 || !strings.HasPrefix(reason, read) || !strings.HasSuffix(read, "ü") {
			t.Errorf("got %q", read)
		}
	}
}

func FuzzParseUse(f *testing.F) {
	f.Add("v1/17.1:alice:i600:m1:s2:u3/+4", "v1/1g.10gb:g7:s9728:u0", "drained:_fan")
	f.Fuzz(func(t *testing.T, jobs, instances, reason string) {
		use := ParseUse(jobs, instances, reason, reason)
		if again := CardJobs.read(&use).appendTo(nil); len(again) > text.MaxField || use.Unlisted < 0 {
			t.Errorf("%q comes back as %q", jobs, again)
		}
	})
}
