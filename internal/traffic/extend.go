package traffic

import (
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// Own describes a Service in the importing cluster that asks for the other clusters' endpoints.
type Own struct {
	// Always is false if the Service wants them only as a fallback.
	Always   bool
	Headless bool
	Families []model.Family
	Ports    []model.Port
	// Ready counts the Service's own ready endpoints in each IP family.
	Ready [len(model.Families)]int
}

// among returns those of some ports that the Service has too, by name and protocol.
func (o Own) among(ports []model.Port) []model.Port {
	return slices.DeleteFunc(slices.Clone(ports), func(port model.Port) bool {
		return !slices.ContainsFunc(o.Ports, func(own model.Port) bool { return own.Name == port.Name && own.Protocol == port.Protocol })
	})
}

// canUse reports whether a slice has an IP family and a port of the Service.
func (o Own) canUse(slice *model.Slice, imp *model.Import) bool {
	// A headless Service's client connects to the port that it knows, with no proxy to change that.
	if o.Headless && imp.Frontends.ChangesPorts(slice.Cluster) {
		return false
	}
	return slice.Family.AcceptedBy(o.Families) && (len(o.Ports) == 0 || len(o.among(slice.Ports)) > 0)
}

// Extension says which of the other clusters' slices stand behind a Service that has an import's name.
// They are those that the Decision picks among the other clusters, for as long as the Service needs them.
type Extension struct {
	// Slices has the other clusters' slices that the Service can use, each with only the Service's ports.
	Slices []*model.Slice

	own Own
	// others is the decision among those slices, and whole is the import's own.
	others, whole Decision
}

// Extend makes the decision for a Service in the cluster importer.
func Extend(service model.Service, importer string, own Own) Extension {
	e := Extension{own: own, whole: Decide(withOwnReady(service, importer, own), importer)}
	others := model.Service{Import: new(*service.Import)}
	others.Import.Ports, others.Import.Traffic.NodeOnly = own.among(service.Import.Ports), false
	for _, slice := range service.Slices {
		// A slice that cannot be used stays, without endpoints, because manual failover goes by which clusters export the service.
		narrowed := &model.Slice{Cluster: slice.Cluster}
		if !slice.In(importer) && own.canUse(slice, service.Import) {
			*narrowed = *slice
			narrowed.Ports = own.among(slice.Ports)
			e.Slices = append(e.Slices, narrowed)
		}
		others.Slices = append(others.Slices, narrowed)
	}
	e.others = Decide(others, importer)
	return e
}

// withOwnReady returns the service as it will be once its import has caught up with a Service whose pods have just become ready.
func withOwnReady(service model.Service, importer string, own Own) model.Service {
	isOwn := func(slice *model.Slice) bool { return slice.In(importer) }
	if !slices.ContainsFunc(service.Slices, isOwn) {
		return service
	}
	service.Slices = slices.DeleteFunc(slices.Clone(service.Slices), isOwn)
	for _, family := range model.Families {
		// The decision only counts endpoints, and no further than min-ready.
		ready := slices.Repeat([]model.Endpoint{{Ready: true}}, min(own.Ready[family], max(1, int(service.Import.Traffic.MinReady))))
		service.Slices = append(service.Slices, &model.Slice{Cluster: importer, Family: family, Ports: own.Ports, Endpoints: ready})
	}
	return service
}

// Ports returns the ports for which one of the Slices gets the Service's traffic, and reports whether it gets any traffic.
func (e Extension) Ports(slice *model.Slice) (ports []model.Port, isAdded bool) {
	if e.others.LeftOut(slice) || !e.needs(slice) {
		return nil, false
	}
	return e.others.Ports(slice), true
}

// MayLinger reports whether a slice that loses the Service's traffic may go on serving for a while, as a terminating pod does.
// One that still gets the import's traffic may not. Up to 1.17, Cilium keeps the terminating state by address, and would apply it to
// the derived Service as well.
func (e Extension) MayLinger(slice *model.Slice) bool {
	for _, asImported := range e.whole.service.Slices {
		if asImported.Key == slice.Key {
			return e.whole.LeftOut(asImported) && e.whole.MayLinger(asImported)
		}
	}
	return false
}

func (e Extension) needs(slice *model.Slice) bool {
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

// Verdicts returns a verdict for each cluster of the Slices. Their shares are left at 0, since those depend on the Service's own pods.
func (e Extension) Verdicts() (verdicts []Verdict) {
	for _, verdict := range e.others.Verdicts() {
		theirs := slices.DeleteFunc(slices.Clone(e.Slices), func(slice *model.Slice) bool { return slice.Cluster != verdict.Cluster })
		verdict.Share, verdict.Weight = 0, nil
		if verdict.Reason.Serves() && !slices.ContainsFunc(theirs, e.needs) {
			verdict.Reason = OwnPods
		}
		if len(theirs) > 0 {
			verdicts = append(verdicts, verdict)
		}
	}
	return verdicts
}
