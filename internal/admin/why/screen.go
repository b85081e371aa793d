package why

import (
	"context"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// Screen reads what [fit.Screen] needs, and calls it.
func Screen(ctx context.Context, client qstat.Client, s site.Site, _ []qstat.Row) (fit.Screening, error) {
	reader := model.Reader{Client: cluster.Client{Client: qconf.Client{Env: client.Env, Timeout: client.Timeout}}}
	c, err := reader.Read(ctx, s, model.Parts{Examine: fit.ToScreen})
	if err != nil {
		return fit.Screening{}, err
	}
	return fit.Screen(&c)
}
