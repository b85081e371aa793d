package setup

import (
	"context"

	"gpusensor/complexgen"
)

// Uninstall says how much to take out.
type Uninstall struct {
	// All takes out the complexes too.
	All bool
}

// Uninstall takes out what is this program's by name, and keeps the rest.
func (r Runner) Uninstall(ctx context.Context, want Uninstall) error {
	return r.carryOut(ctx, func(ctx context.Context) (p plan, err error) {
		state, err := r.Cluster.State(ctx)
		if err != nil {
			return p, err
		}
		configurations := newEdit(state.Configurations)
		removeSensor(configurations)
		p.write(configurations)
		p.removeValues(state.Hosts, pinned)
		if want.All {
			p.changeComplexes(complexgen.Remove(state.Complexes))
		}
		return p, nil
	})
}
