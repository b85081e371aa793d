package qstat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
)

// escape does to a user's text what Son of Grid Engine does.
var escape = strings.NewReplacer("&", "&amp;", "<", "%lt;", ">", "&gt;").Replace

// Numbers are read back exactly from qstat -j, qstat -r and qhost, whatever text is beside them.
func FuzzTextDoesNotChangeTheNumbers(f *testing.F) {
	for _, seed := range []string{"\xe9\x01", "</CE_stringval><CE_name>gpu", "&#1;]]>", "\ufffe"} {
		f.Add(seed, uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, gpus uint8) {
		text = escape(text)
		if got := charged(t, sogeJob("2", text), part("a", 1, 1, true)); got != "2 []" {
			t.Errorf("qstat -j: charged %s", got)
		}

		requests := fmt.Sprintf(
			`<JB_name>%s</JB_name><hard_request name="arch">%[1]s</hard_request><hard_request name="gpu">%d</hard_request>`, text, gpus)
		rows, err := parseJobs(listing(requests, "a", "a", "a", "b"))
		used := inUse(rows, site.PerSlot)
		if err != nil || len(rows) != 4 || used["a"] != 3*int(gpus) || used["b"] != int(gpus) {
			t.Errorf("qstat -r: %d rows, %v in use, %v", len(rows), used, err)
		}

		hosts, err := parseHosts(fmt.Appendf(nil, `<qhost><host name="global"></host><host name="a">`+
			`<hostvalue name="np_load_avg">0.5</hostvalue>`+
			`<resourcevalue name="cuda.model">%s</resourcevalue><resourcevalue name="gpu">%d.000000</resourcevalue></host></qhost>`,
			text, gpus))
		offers := offersOf(hosts)
		if err != nil || len(offers) != 1 || !offers[0].Up || offers[0].Load["gpu"] != float64(gpus) {
			t.Errorf("qhost: %+v, %v", offers, err)
		}
	})
}

// Whatever the programs print, no count is negative, and GPUs are in use only on listed hosts.
func FuzzListings(f *testing.F) {
	f.Add(listing(`<hard_request name="gpu">1e300</hard_request>`, "a", "b"))
	f.Add(listing(`<hard_request name="gpu">1</hard_request><master>SLAVE</master>`, "a", "a", "a", "b", "b"))
	f.Add([]byte(ocsJob(ocsRequests(site.SlaveTasks, requestXML("gpu", "1", "1")), ocsTask(1, ocsGrant("a", 2, "0")))))
	f.Add([]byte(`<qhost><host name="a"><hostvalue name="load_avg">1</hostvalue><resourcevalue name="gpu">4.0</resourcevalue></host></qhost>`))
	f.Fuzz(func(t *testing.T, document []byte) {
		rows, _ := parseJobs(document)
		for host, used := range inUse(rows, site.PerSlot) {
			listed := slices.ContainsFunc(rows, func(row Row) bool { return row.Host == host })
			if used < 0 || host == "" || !listed {
				t.Errorf("%d in use on %q", used, host)
			}
		}
		hosts, _ := parseHosts(document)
		for _, offer := range offersOf(hosts) {
			if offer.Cards < 0 || offer.Load["gpu"] < 0 || offer.Host == "global" {
				t.Errorf("%+v", offer)
			}
		}
		if d, err := parseDetails(document, spool.JobID{Task: 1}, gpuSite); err == nil {
			if charge, err := d.charge(part("a", 1, 2, true)); err == nil && unitsOf(charge) < 0 {
				t.Errorf("%+v", charge)
			}
		}
	})
}

func offersOf(hosts []listedHost) (offers site.Offers) {
	for _, host := range hosts {
		offers = append(offers, gpuSite.Offer(host.Host))
	}
	return offers
}
