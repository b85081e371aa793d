package site

// Demand is what a job asks of one consumable: for its master task, and for each of its other tasks.
type Demand struct {
	Per           Per
	Master, Slave float64
}

// Charge returns what the scheduler charges for the job's part on one host.
func (d Demand) Charge(place Place) float64 {
	switch {
	case d.Per == PerSlot && place.Master && place.Slots <= 1:
		return d.Master
	case d.Per == PerSlot && place.Master:
		return d.Master + d.Slave*float64(place.Slots-1)
	case d.Per == PerSlot:
		return d.Slave * float64(place.Slots)
	case d.Per == PerJob && place.Master, d.Per == PerHost && place.Master && place.Slots > 1:
		return max(d.Master, d.Slave)
	case d.Per == PerHost && place.Master:
		return d.Master
	case d.Per == PerHost:
		return d.Slave
	}
	return 0
}
