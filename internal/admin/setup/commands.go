package setup

import (
	"cmp"
	"context"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/file"
)

// Uninstall changes back what setup has recorded, and takes out what is this program's by name.
func (r Runner) Uninstall(ctx context.Context, removal plan.Removal) error {
	return r.withLock(func() error {
		if err := r.uninstall(ctx, removal); err != nil || r.DryRun || !mayWrite(r.commonDir()) {
			return err
		}
		return file.AsOwnerOf(r.commonDir(), func() error { return file.Remove(plan.TendPath(r.commonDir())) })
	})
}

func (r Runner) uninstall(ctx context.Context, removal plan.Removal) error {
	return r.carryOutAtOnce(ctx, func(ctx context.Context) (plan.Plan, error) {
		state, err := r.readForRemoval(ctx, removal)
		if err != nil {
			return plan.Plan{}, err
		}
		wanted, err := plan.WantRemoved(removal, state)
		return plan.Diff(state, wanted), err
	})
}

// InstallComplexes defines the sensor's complexes. It reads no more than that takes.
func (r Runner) InstallComplexes(ctx context.Context, complexes plan.Complexes) error {
	makePlan := func(ctx context.Context) (_ plan.Plan, err error) {
		var state plan.State
		if state.Complexes, err = r.Cluster.Complexes(ctx); err == nil && complexes.Devices == 0 {
			state.Hosts, err = r.Cluster.AllHosts(ctx)
		}
		state.Files, _ = plan.LoadFiles(r.commonDir(), site.DefaultCount, state.State)
		if err = cmp.Or(err, state.RecordError); err != nil {
			return plan.Plan{}, err
		}
		wanted, err := plan.WantComplexes(complexes, state)
		return plan.Diff(state, wanted), err
	}
	return r.withoutTend(func(Lock) error { return r.carryOutAtOnce(ctx, makePlan) })
}

// Export returns the intent that the cluster has been set up with.
func (r Runner) Export(ctx context.Context, consumable string) (plan.Intent, error) {
	defer r.progress("")
	state, err := r.read(ctx, consumable)
	if err = cmp.Or(err, state.IntentError); err != nil {
		return plan.Intent{}, err
	}
	intent, isSetUp := state.Intent()
	if !isSetUp {
		return intent, hint.Errorf("run gpusensor setup first",
			"there is nothing to export: this cluster is not set up")
	}
	return intent, nil
}
