// Package sensor turns a gpu.Snapshot into a Grid Engine load report and speaks the
// load sensor protocol.
package sensor

import (
	"gpusensor/internal/gridengine/attribute"
)

// Options choose the attributes. The zero Options choose all.
type Options struct {
	NoClassic bool // leave out the per-GPU attributes that cuda_sensor.c had, such as cuda.0.major
	NoLive    bool // leave out the other per-GPU attributes, such as cuda.0.util
}

// Attribute describes one load value and the complex that it needs.
type Attribute struct {
	Name     string
	Type     string // Grid Engine's type, such as MEMORY
	Relation string // "-l Name=V" matches a host when "V Relation value" holds
	Meaning  string
}

// Attributes lists the host's attributes, then those of each GPU of a host with that many.
func Attributes(devices int, options Options) []Attribute {
	var all []Attribute
	for _, row := range attribute.OfHost {
		all = append(all, Attribute{row.Name, row.Type, row.Relation, row.Meaning})
	}
	for index := range devices {
		for _, group := range attribute.Groups(options).Rows() {
			for _, row := range group {
				all = append(all, Attribute{attribute.CardPrefix(index) + row.Name, row.Type, row.Relation, row.Meaning})
			}
		}
		for _, row := range attribute.OfUse {
			if !options.NoLive {
				all = append(all, Attribute{attribute.CardPrefix(index) + row.Name, row.Type, row.Relation, row.Meaning})
			}
		}
	}
	return all
}
