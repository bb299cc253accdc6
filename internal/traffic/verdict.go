package traffic

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// Reason says why a cluster gets traffic, or why it gets none. Users see its value.
type Reason string

// These are the reasons for a cluster to get traffic.
const (
	Chosen Reason = "chosen"
	// LastResort means that the cluster is not live or has the weight 0, but no cluster in a better state can serve.
	LastResort Reason = "last_resort"
	// OwnNodes means that the cluster is the importer, and internalTrafficPolicy is Local.
	OwnNodes Reason = "own_nodes"
)

// These are the reasons for a cluster to be left out.
const (
	// OtherNodes means that internalTrafficPolicy is Local, and the cluster has no pod on the importer's nodes.
	OtherNodes   Reason = "other_nodes"
	NotPreferred Reason = "not_preferred"
	// Standby means that failover is manual, and an earlier tier has not been drained.
	Standby    Reason = "standby"
	ZeroWeight Reason = "zero_weight"
	Drained    Reason = "drained"
	Unhealthy  Reason = "unhealthy"
	NoneReady  Reason = "none_ready"
	NoPort     Reason = "no_port"
	// OwnPods means that an extended Service has enough ready endpoints of its own.
	OwnPods Reason = "own_pods"
)

// These are the reasons for a cluster's export to be ignored, so that none of it is imported.
const (
	NotAccepted     Reason = "not_accepted"
	NotExportedHere Reason = "not_exported_here"
)

// reasons is in order of how far a cluster has come through the steps, the furthest first.
var reasons = []Reason{Chosen, LastResort, OwnNodes, OtherNodes, NotPreferred, Standby, ZeroWeight, Drained, Unhealthy, NoneReady, NoPort}

func furthest(a, b Reason) Reason {
	return reasons[min(slices.Index(reasons, a), slices.Index(reasons, b))]
}

// Serves reports whether the reason is one for getting traffic.
func (r Reason) Serves() bool { return r == Chosen || r == LastResort || r == OwnNodes }

// Verdict is the decision on one source cluster, over all ports and families.
type Verdict struct {
	Cluster string            `json:"cluster"`
	State   model.MemberState `json:"state"`
	// Ready counts the ready endpoints, except those that have none of the import's ports. Behind a frontend it counts the pods.
	Ready int `json:"readyEndpoints"`
	// Failing has the endpoints that fail this cluster's check. They count as ready only if the service has no others.
	Failing []netip.Addr `json:"failingEndpoints,omitempty"`
	Reason  Reason       `json:"reason"`
	// Tier counts from 1, and is 0 if the service has no tiers.
	Tier int `json:"tier,omitempty"`
	// Weight is nil if the service has no weights.
	Weight *int `json:"weight,omitempty"`
	// Share is the cluster's percentage of the traffic.
	Share float64 `json:"share"`
}

var phrases = map[Reason]string{
	LastResort:   ", but no other member can take its place",
	OwnNodes:     ", but keeps its own clients, as internalTrafficPolicy is Local",
	OtherNodes:   ", and left out as internalTrafficPolicy is Local and it has no ready endpoint on this cluster's nodes",
	NotPreferred: ", and left out as the import prefers other clusters",
	Standby:      ", and left out as failover is manual",
	ZeroWeight:   ", and left out as its weight is 0",
	Drained:      ", and left out",
	Unhealthy:    ", and left out",
	NoneReady:    ", and has no ready endpoint",
	NoPort:       ", and left out as it has none of the import's ports",
	OwnPods:      ", and left out as the Service has ready endpoints of its own",

	NotAccepted:     ", and ignored as this namespace's accept-from does not name it",
	NotExportedHere: ", and ignored as its export-to does not match this cluster",
}

// String gives a sentence such as "west is silent, and left out".
func (v Verdict) String() string { return v.Cluster + " is " + v.State.String() + phrases[v.Reason] }

// Verdicts returns a verdict for each cluster that the service has slices from, in order of ID. It reads every endpoint.
func (d Decision) Verdicts() []Verdict {
	byCluster := map[string][]*model.Slice{}
	for _, slice := range d.service.Slices {
		byCluster[slice.Cluster] = append(byCluster[slice.Cluster], slice)
	}
	imported := d.importedRoutes()
	shares := d.shares()
	var verdicts []Verdict
	for _, cluster := range slices.Sorted(maps.Keys(byCluster)) {
		verdict := Verdict{Cluster: cluster, State: d.service.Import.Members[cluster], Reason: NoPort, Share: shares[cluster]}
		if len(d.tiers) > 0 {
			verdict.Tier = 1 + d.tierOf(cluster)
		}
		if len(d.service.Import.Weights) > 0 {
			verdict.Weight = new(d.service.Import.Weights.Of(cluster))
		}
		ready := map[netip.Addr]bool{}
		for _, slice := range byCluster[cluster] {
			reason := d.reasonFor(slice, imported)
			verdict.Reason = furthest(verdict.Reason, reason)
			verdict.Failing = append(verdict.Failing, slice.Failing...)
			for _, endpoint := range slice.Endpoints {
				if reason != NoPort && d.service.Ready(slice, endpoint) {
					ready[endpoint.Addr] = true
				}
			}
		}
		if len(ready) > 0 {
			verdict.Ready = cmp.Or(d.service.Import.Frontends[cluster].Pods, len(ready))
		}
		if verdict.Reason == Chosen && d.isLastResort(cluster) {
			verdict.Reason = LastResort
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

// isLastResort reports whether a cluster should get traffic only for want of any other.
// A disconnected cluster keeps its place in an order, so it is no last resort there.
func (d Decision) isLastResort(cluster string) bool {
	state := d.service.Import.Members[cluster]
	keepsItsPlace := state == model.MemberLive || (state == model.MemberDisconnected && len(d.tiers) > 0)
	return !keepsItsPlace || d.service.Import.Weights.Of(cluster) == 0
}

// HasUnusableStandIn reports whether a cluster's traffic cannot move although another has endpoints that could take it over, because that
// other is down or drained, or its endpoints fail their check. The traffic then stays, or it fails if failover is manual.
func (d Decision) HasUnusableStandIn(cluster string) bool {
	verdicts := d.Verdicts()
	isUnusable := func(v Verdict) bool {
		return v.Cluster != cluster && (len(v.Failing) > 0 || (v.Ready > 0 && (v.State.IsDown() || v.State.Is(model.MemberDrained))))
	}
	if d.service.Import.Traffic.Manual {
		works := func(v Verdict) bool { return v.Reason.Serves() && !v.State.IsDown() && v.Ready > len(v.Failing) }
		return !slices.ContainsFunc(verdicts, works) && slices.ContainsFunc(verdicts, isUnusable)
	}
	keeps := func(v Verdict) bool { return v.Cluster == cluster && v.Reason == LastResort }
	return slices.ContainsFunc(verdicts, keeps) && slices.ContainsFunc(verdicts, isUnusable)
}

// reasonFor returns the most favourable reason that a slice has on any route that clients can take.
func (d Decision) reasonFor(slice *model.Slice, imported map[route]bool) Reason {
	// Kubernetes gives an empty slice no ports, so it would otherwise be reported as NoPort.
	if len(slice.Endpoints) == 0 {
		return NoneReady
	}
	reason := NoPort
	proxied := !d.service.Import.Headless && !d.serviceIPs
	if !proxied || len(imported) == 0 {
		reason = d.judge(slice, route{family: slice.Family})
	}
	for _, port := range slice.Ports {
		r := routeTo(slice.Family, port)
		if imported[r] || d.service.Import.Headless {
			reason = furthest(reason, d.judge(slice, r))
		}
	}
	switch {
	case reason == NoPort || (d.serviceIPs && !slice.ServiceIPs):
		return NoPort
	case !d.hasReady(slice):
		return NoneReady
	case proxied && reason.Serves() && !d.hasBackend(slice):
		return OtherNodes
	}
	return reason
}

// importedRoutes returns the import's ports in both families.
func (d Decision) importedRoutes() map[route]bool {
	imported := map[route]bool{}
	for _, port := range d.service.Import.Ports {
		for _, family := range model.Families {
			imported[routeTo(family, port)] = true
		}
	}
	return imported
}
