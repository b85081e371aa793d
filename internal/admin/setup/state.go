package setup

import (
	"context"
	"errors"
	"slices"
	"sync"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// state is what a plan is made from.
type state struct {
	cluster.State
	jobs []qstat.Row
	// reservations asks qrstat, once. Few plans need it.
	reservations func() ([]qstat.Reservation, error)
	// queueStates has each queue instance's "state".
	queueStates []cluster.Instance
	commonDir   string
	// mayWrite says that this user can write in commonDir.
	mayWrite bool
	// stored is the site of the site file, or else that of the configuration.
	stored site.Site
	record *record
	// asked is nil where no run has stored what it was asked for, or with an intentError.
	asked       *storedIntent
	intentError error
}

// read takes the configuration's consumable.
func (r Runner) read(ctx context.Context, consumable string) (s state, err error) {
	r.progress("reading the cluster")
	s.commonDir, s.mayWrite = r.commonDir(), mayWrite(r.commonDir())
	if s.State, err = r.Cluster.State(ctx); err != nil {
		return s, err
	}
	if s.jobs, err = r.qstat().Jobs(ctx); err != nil {
		return s, err
	}
	s.reservations = sync.OnceValues(func() ([]qstat.Reservation, error) { return r.qstat().Reservations(ctx) })
	return s, s.loadFiles(consumable)
}

// loadFiles reads what setup keeps in the common directory.
func (s *state) loadFiles(consumable string) error {
	var siteError, recordError error
	s.stored, siteError = site.Load(s.commonDir, consumable)
	s.record, recordError = loadRecord(s.commonDir, wasSetUp(s.Complexes) || hasSensor(s.Configurations))
	s.asked, s.intentError = loadIntent(s.commonDir)
	return errors.Join(siteError, recordError)
}

// wasSetUp goes by a complex that the C sensor does not have.
func wasSetUp(complexes qconf.ComplexList) bool {
	_, found := complexes.Find(attribute.Healthy.Name)
	return found
}

func hasSensor(configurations cluster.Configurations) bool {
	return slices.ContainsFunc(cluster.SplitList(configurations.Global.Get(loadSensor)), IsSensor)
}
