package usage

// Seen tells the first copy of a record from the others. It is a hash table of their identities,
// which takes less than half the time and memory of a map. The zero Seen is empty.
type Seen struct {
	// places is probed linearly, and has 0 where it is free.
	places []uint64
	used   int
}

// place returns where the identity is, or else belongs.
func (s *Seen) place(identity uint64) *uint64 {
	for at := identity >> 1; ; at++ {
		if place := &s.places[at&uint64(len(s.places)-1)]; *place == identity || *place == 0 {
			return place
		}
	}
}

// Has reports whether a copy of the record was seen.
func (s *Seen) Has(r *Record) bool { return s.used > 0 && *s.place(r.Identity() | 1) != 0 }

// First adds the record, and reports whether no copy of it was seen before.
func (s *Seen) First(r *Record) bool {
	if 4*s.used >= 3*len(s.places) {
		known := s.places
		s.places = make([]uint64, max(2*len(known), 8))
		for _, identity := range known {
			if identity != 0 {
				*s.place(identity) = identity
			}
		}
	}
	identity := r.Identity() | 1
	place := s.place(identity)
	if *place != 0 {
		return false
	}
	*place = identity
	s.used++
	return true
}

// Clear forgets all records.
func (s *Seen) Clear() {
	clear(s.places)
	s.used = 0
}
