package traffic

import (
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// Own describes a Service in the importing cluster that asks for the other clusters' endpoints.
type Own struct {
	// Always is false if the Service wants them only as a fallback.
	Always bool
	// Ready counts the Service's own ready endpoints in each IP family.
	Ready [len(model.Families)]int
}

// Extension says which of the other clusters' slices stand behind a Service that has an import's name.
// They are those that the Decision picks among the other clusters, for as long as the Service has a use for them.
type Extension struct {
	own Own
	// others is the decision among the other clusters, and whole is the import's own.
	others, whole Decision
}

// Extend makes the decision for a Service in the cluster importer.
func Extend(service model.Service, importer string, own Own) Extension {
	others := service
	others.Slices = slices.DeleteFunc(slices.Clone(service.Slices), func(slice *model.Slice) bool { return slice.In(importer) })
	return Extension{own: own, others: Decide(others, importer), whole: Decide(service, importer)}
}

// Slices returns the other clusters' slices.
func (e Extension) Slices() []*model.Slice { return e.others.service.Slices }

// Ports returns the ports for which a slice gets the Service's traffic, and reports whether it gets any traffic.
func (e Extension) Ports(slice *model.Slice) (ports []model.Port, isAdded bool) {
	if e.others.LeftOut(slice) || !e.hasUseFor(slice) {
		return nil, false
	}
	return e.others.Ports(slice), true
}

// MayLinger is like Decision.MayLinger. A slice that still gets the import's traffic may not linger. Up to 1.17, Cilium keeps the
// terminating state by address, and would apply it to the derived Service as well.
func (e Extension) MayLinger(slice *model.Slice) bool {
	return e.whole.LeftOut(slice) && e.whole.MayLinger(slice)
}

func (e Extension) hasUseFor(slice *model.Slice) bool {
	imp := e.others.service.Import
	ready, minReady := e.own.Ready[slice.Family], max(1, int(imp.Traffic.MinReady))
	frontend, isFrontend := imp.Frontends[slice.Cluster]
	switch {
	case ready == 0:
		return true
	case e.others.isLastResort(slice.Cluster) || imp.StateOf(slice).IsDown():
		return false
	case isFrontend:
		// A cluster that is short of pods too may be falling back to this one, and the traffic would then circle between them.
		return ready < minReady && frontend.Pods >= minReady
	}
	return e.own.Always || ready < minReady
}

// Verdicts returns a verdict for each of the other clusters. Their shares are left at 0, since those depend on the Service's own pods.
func (e Extension) Verdicts() []Verdict {
	verdicts := e.others.Verdicts()
	for i, verdict := range verdicts {
		verdicts[i].Share, verdicts[i].Weight = 0, nil
		isUsed := func(slice *model.Slice) bool { return slice.Cluster == verdict.Cluster && e.hasUseFor(slice) }
		if verdict.Reason.Serves() && !slices.ContainsFunc(e.Slices(), isUsed) {
			verdicts[i].Reason = OwnPods
		}
	}
	return verdicts
}
