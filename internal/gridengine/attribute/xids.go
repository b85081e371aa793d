package attribute

import (
	"fmt"
	"strconv"
	"time"
)

// XIDCount is how often a card has raised one XID on its host.
type XIDCount struct {
	Code  int       `json:"xid"`
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// CardXIDs is an attribute of a card's Use.
var CardXIDs = Row[Use]{"xids", "RESTRING", exactly,
	"The XIDs that it has raised in this host, each with how often and last when in seconds since 1970, as in `v1/79:n2:t1798621200`; absent if none",
	func(u *Use) value {
		return listValue(u.XIDs, func(item []byte, x XIDCount) []byte {
			return fmt.Appendf(item, "%d:n%d:t%d", x.Code, x.Count, x.Last.Unix())
		})
	}}

// ParseXIDs reads the value of CardXIDs.
func ParseXIDs(list string) (counts []XIDCount) {
	items, _ := itemsOf(list)
	for _, fields := range items {
		code, err := strconv.Atoi(fields[0])
		if count, last := figureIn(fields, "n", 1), figureIn(fields, "t", 1); err == nil && count.Known && last.Known {
			counts = append(counts, XIDCount{code, int(count.Value), time.Unix(int64(last.Value), 0)})
		}
	}
	return counts
}

// IsProgramsXID reports whether an XID usually comes from the program and not from the card.
func IsProgramsXID(code int) bool { return code == 13 || code == 31 || code == 43 }
