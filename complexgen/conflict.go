package complexgen

import (
	"errors"
	"fmt"

	"gpusensor/qconf"
)

// ConflictError says that one of the cell's complexes is in the way of a wanted one.
type ConflictError struct {
	// Name is that of the wanted complex.
	Name string
	// Present is the complex in the way. It has that name and another definition, or it has
	// that name as its shortcut.
	Present qconf.Complex
}

func (e *ConflictError) Error() string {
	if e.Present.Name != e.Name {
		return fmt.Sprintf("cannot add the complex %s: that is the shortcut of %s", e.Name, e.Present.Name)
	}
	return fmt.Sprintf("the complex %s is already defined differently: %v", e.Name, e.Present)
}

// Err returns nil if Result has every wanted complex as it was wanted. Otherwise it joins a
// [*ConflictError] for each of Kept and Clashes. Result is fit to load either way.
func (p Plan) Err() error {
	var conflicts []error
	for _, kept := range p.Kept {
		conflicts = append(conflicts, &ConflictError{Name: kept.Wanted.Name, Present: kept.Present})
	}
	for _, clash := range p.Clashes {
		owner, _ := p.Result.Find(clash.Owner)
		conflicts = append(conflicts, &ConflictError{Name: clash.Name, Present: owner})
	}
	return errors.Join(conflicts...)
}
