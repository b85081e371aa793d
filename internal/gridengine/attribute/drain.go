package attribute

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Drain says who has taken a card out of service, when and why.
type Drain struct {
	// By is empty for a drain that an earlier release has stored.
	By     string    `json:"by,omitempty"`
	Since  time.Time `json:"since"`
	Reason string    `json:"reason"`
}

// String is the reason why the card is out of service.
func (d Drain) String() string { return "drained: " + d.Reason }

// Origin says who and when, in local time.
func (d Drain) Origin() string {
	when := "on " + d.Since.Local().Format("2006-01-02 15:04")
	if d.By == "" {
		return when
	}
	return "by " + d.By + " " + when
}

// item has the reason last, since a load value may be cut.
func (d Drain) item() string {
	return fmt.Sprintf("%d:%s:%s", d.Since.UnixMilli(), escapeWord(d.By), escapeWord(d.Reason))
}

func escapeWord(word string) string { return strings.ReplaceAll(escape(word), ":", "+3A") }

func drainIn(fields []string) *Drain {
	if len(fields) < 3 {
		return nil
	}
	since, err := strconv.ParseInt(fields[0], 10, 64)
	if err != nil {
		return nil
	}
	return &Drain{Unescape(fields[1]), time.UnixMilli(since).UTC(), Unescape(fields[2])}
}

func drainValue(u *Use) value {
	if u.Drain == nil {
		return value{}
	}
	return textValue(listVersion + "/" + u.Drain.item())
}

// ParseDrain reads the value of CardDrain; nil if there is none.
func ParseDrain(value string) *Drain {
	if items, _ := itemsOf(value); items != nil {
		return drainIn(items[0])
	}
	return nil
}

// Order is a drain or a resume that a manager has stored in a host's complex_values. It stays there,
// since a host may not change them, and the host remembers which it has carried out.
type Order struct {
	Drain
	Verb Verb
	// UUID decides which card it is for, and else Index. With neither it is for all.
	UUID  string
	Index int
}

// NoIndex is the Index of an Order that has none.
const NoIndex = -1

// Verb says what an Order does.
type Verb string

// The verbs. ToRelease drains the card, and has the sensor close the devices.
const (
	ToDrain   Verb = "drain"
	ToRelease Verb = "release"
	ToResume  Verb = "resume"
)

// IsForAll reports whether it is for every card of its host.
func (o Order) IsForAll() bool { return o.UUID == "" && o.Index == NoIndex }

// Covers reports whether it is for that card.
func (o Order) Covers(index int, uuid string) bool {
	if o.UUID != "" && uuid != "" {
		return o.UUID == uuid
	}
	return o.IsForAll() || o.Index == index && index != NoIndex
}

// Cards names those that it is for.
func (o Order) Cards() string {
	if o.Index != NoIndex {
		return fmt.Sprint("GPU ", o.Index)
	}
	return cmp.Or(o.UUID, "every GPU")
}

const orderName = prefix + "order"

// OrderName returns the complex for the orders with an Index. Each card has its own, so that
// commands for two cards of one host do not overwrite each other.
func OrderName(index int) string {
	if index == NoIndex {
		return orderName
	}
	return orderName + "." + strconv.Itoa(index)
}

// OrderNames returns those for a host with that many cards.
func OrderNames(cards int) (names []string) {
	for index := NoIndex; index < cards; index++ {
		names = append(names, OrderName(index))
	}
	return names
}

// IsOrder reports whether a complex is named as OrderName would.
func IsOrder(name string) bool { return name == orderName || strings.HasPrefix(name, orderName+".") }

// OrdersValue returns what is stored for the orders.
func OrdersValue(orders ...Order) string {
	list := listVersion
	for _, o := range orders {
		list += fmt.Sprintf("/%s:%d:%s:%s", o.Verb, o.Index, escapeWord(o.UUID), o.item())
	}
	return list
}

// ParseOrders is the inverse of OrdersValue. It skips what it does not know.
func ParseOrders(value string) (orders []Order) {
	items, _ := itemsOf(value)
	for _, fields := range items {
		if len(fields) < 3 || !slices.Contains([]Verb{ToDrain, ToRelease, ToResume}, Verb(fields[0])) {
			continue
		}
		index, err := strconv.Atoi(fields[1])
		if drain := drainIn(fields[3:]); err == nil && index >= NoIndex && drain != nil {
			orders = append(orders, Order{*drain, Verb(fields[0]), Unescape(fields[2]), index})
		}
	}
	return orders
}
