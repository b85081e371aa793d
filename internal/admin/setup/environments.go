package setup

import (
	"context"

	"gpusensor/internal/admin/plan"
)

// addOrRemoveEnvironments takes changes to whole parallel environments.
func (r Runner) addOrRemoveEnvironments(ctx context.Context, changes []plan.Change) error {
	present, err := r.Cluster.All(ctx, "-sp", "pe_name")
	if err != nil {
		return err
	}
	flavour := r.Cluster.Flavour(ctx)
	for _, c := range changes {
		if c.After == "" {
			err = r.qconf(ctx, "-dp", c.Object)
		} else {
			err = r.Cluster.Load(ctx, "-Ap", "environment", plan.NewEnvironment(c.Object, flavour, present).String())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
