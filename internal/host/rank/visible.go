package rank

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/hardware/source"
)

const visibleVariable = "CUDA_VISIBLE_DEVICES"

// List is a variable that lists cards, as CUDA_VISIBLE_DEVICES and SGE_GPU do.
type List struct {
	Text string
	Set  bool
}

// ListOf takes what os.LookupEnv returns.
func ListOf(text string, set bool) List { return List{text, set} }

// leadingNumber matches as C's strtoul does, which ignores what follows the digits.
var leadingNumber = regexp.MustCompile(`^\+?0*([0-9]+)`)

// entries returns the list up to the first entry that cannot name a card, such as -1.
func (l List) entries() (entries []string) {
	for entry := range strings.SplitSeq(l.Text, ",") {
		entry = strings.TrimSpace(entry)
		if number := leadingNumber.FindStringSubmatch(entry); number != nil {
			entry = number[1]
		} else if !source.IsUUID(entry) && !isMIG(entry) {
			break
		}
		entries = append(entries, entry)
	}
	return entries
}

func isMIG(entry string) bool    { return strings.HasPrefix(entry, "MIG-") }
func isNumber(entry string) bool { return !source.IsUUID(entry) && !isMIG(entry) }

// card is what an entry of a list can name.
type card struct {
	// number is CUDA's for the card, or -1 if it has none.
	number   int
	uuid     string
	numaNode int
}

// choose returns the cards that CUDA would show for the list, under the list's names for them.
// The error tells of an entry that CUDA would stop at.
func (l List) choose(cards []card) (gpus []GPU, err error) {
	var chosen []card
	for _, entry := range l.entries() {
		named := slices.DeleteFunc(slices.Clone(cards), func(c card) bool {
			return entry != strconv.Itoa(c.number) && !strings.HasPrefix(c.uuid, entry)
		})
		switch {
		case len(named) == 0 && isMIG(entry):
			gpus = append(gpus, GPU{Name: entry, NUMANode: -1})
		case len(named) == 0:
			return gpus, fmt.Errorf("%s ends before %.50s, which is none of the GPUs to be had here", l, entry)
		case len(named) > 1:
			return gpus, fmt.Errorf("%s ends before %.50s, which fits several GPUs", l, entry)
		case slices.Contains(chosen, named[0]):
			return nil, fmt.Errorf("%s names a GPU twice, so CUDA shows none", l)
		default:
			chosen = append(chosen, named[0])
			gpus = append(gpus, GPU{Name: entry, NUMANode: named[0].numaNode})
		}
	}
	return gpus, nil
}

// String names the list in a message.
func (l List) String() string { return fmt.Sprintf("%s=%.100s", visibleVariable, l.Text) }
