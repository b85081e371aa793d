package why

import (
	"fmt"
	"strings"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/text"
)

// isOurRule reports whether a quota's rule is one of setup's, which only keep jobs from cards
// that are out of service.
func isOurRule(rule string) bool {
	set, _, _ := strings.Cut(rule, "/")
	return set == "gpusensor" || set == "gpusensor_queues"
}

// outOfServiceOn says what is wrong with a host's cards; "" if nothing is known to be.
func outOfServiceOn(host *qstat.Supply) string {
	if host.Error.Code != 0 && host.Cards == 0 {
		return "its driver does not answer (" + host.ErrorText() + ")"
	}
	var parts []string
	add := func(cards int, state string) {
		if cards > 0 {
			parts = append(parts, fmt.Sprint(text.Count(cards, "card"), plural(cards, " is ", " are "), state))
		}
	}
	add(host.Drained, "drained")
	add(host.Faulty, "faulty")
	if parts == nil {
		add(host.Unusable, "out of service or in use outside Grid Engine")
	}
	return strings.Join(parts, " and ")
}
