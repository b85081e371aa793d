package usage

// Seen tells the first copy of a record from the others. It takes 10 to 20 bytes for each,
// which is less than half of what a map does. The zero Seen is empty.
type Seen struct {
	// An identity is in the table of its top byte, so that no growth needs much memory at once.
	tables [256]identities
}

// identities is a hash table with linear probing, in which 0 is a free place.
type identities struct {
	places []uint64
	used   int
}

// First reports whether no copy of the record was seen before.
func (s *Seen) First(r Record) bool {
	identity := r.Identity() | 1
	table := &s.tables[identity>>56]
	if 5*table.used >= 4*len(table.places) {
		larger := identities{places: make([]uint64, max(2*len(table.places), 8))}
		for _, known := range table.places {
			if known != 0 {
				larger.add(known)
			}
		}
		*table = larger
	}
	return table.add(identity)
}

func (t *identities) add(identity uint64) (isNew bool) {
	for at := identity >> 1; ; at++ {
		switch place := &t.places[at&uint64(len(t.places)-1)]; *place {
		case identity:
			return false
		case 0:
			*place = identity
			t.used++
			return true
		}
	}
}
