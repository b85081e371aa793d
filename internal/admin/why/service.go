package why

import (
	"fmt"
	"strings"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/text"
)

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
