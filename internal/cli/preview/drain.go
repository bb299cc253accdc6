package preview

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// Effect is what a drain does to one service.
type Effect struct {
	Service model.Key
	// Ready counts the ready endpoints in the clusters that are up, and Left those of them that are not drained.
	// Neither counts a pod that is published although it is not ready.
	Ready, Left int
	// Kept is the reason for which the drained member keeps some member's traffic, or "" if it does not.
	Kept traffic.Reason
	// UnmovedIn lists the members whose clients cannot move although another cluster exports the service, as they cannot use that cluster.
	UnmovedIn []string
	// Promotes is true if failover is manual, and the drain gives the traffic to the next tier.
	Promotes bool
	// PrimaryFails is true if the drain promotes, and the tier that would have the traffic without it has no endpoint that answers.
	PrimaryFails bool
}

// LeavesNothing reports whether the drain sends a service's traffic to where there is no ready endpoint.
func (e Effect) LeavesNothing() bool {
	return (e.Ready > 0 || e.Promotes) && e.Left == 0 && e.Kept == ""
}

// Drain returns a drain's effect on each service that the member has a part in, in order.
func Drain(state *hub.State, drained hub.DrainScope) (effects []Effect) {
	// A drain can change which export gives the order, so the exports are merged a second time, without it.
	undrained := *state
	undrain, _ := state.MarkFor(drained, false, hub.DrainNote{})
	undrained.Drains = map[hub.DrainScope]*hub.DrainMark{}
	maps.Copy(undrained.Drains, state.Drains)
	undrained.Drains[drained] = &undrain
	before := map[model.Key]model.Service{}
	for _, service := range Services(&undrained, "") {
		before[service.Import.Key] = service.Service
	}
	id := drained.Member()
	for _, service := range Services(state, drained) {
		if effect, hasPart := effectOn(before[service.Import.Key], service.Service, id, id); hasPart && covers(drained, effect.Service) {
			effect.Kept, effect.UnmovedIn = service.Servers[id], service.unmovedIn
			effects = append(effects, effect)
		}
	}
	return effects
}

// DrainHere is like Drain for one cluster's clients. It goes by that cluster's imports, and so needs no hub.
func DrainHere(v *survey.Survey, drained hub.DrainScope) (effects []Effect) {
	id := drained.Member()
	for _, service := range v.Imports() {
		before := withState(service, id, service.Import.Members[id]&^model.MemberDrained)
		service = withState(service, id, service.Import.Members[id]|model.MemberDrained)
		effect, hasPart := effectOn(before, service, id, v.ClusterID())
		if !hasPart || !covers(drained, effect.Service) {
			continue
		}
		decision := judge.Decide(v, service)
		for _, verdict := range decision.Verdicts() {
			if verdict.Cluster == id && verdict.Reason.Serves() {
				effect.Kept = verdict.Reason
			}
		}
		if decision.HasUnusableStandIn(id) {
			effect.UnmovedIn = []string{v.ClusterID()}
		}
		effects = append(effects, effect)
	}
	return effects
}

func withState(service model.Service, member string, state model.MemberState) model.Service {
	service.Import = new(*service.Import)
	service.Import.Members = service.Import.Members.With(member, state)
	return service
}

// effectOn compares a service without and with a member's drain. It reports false if the member has no part in the service.
func effectOn(before, service model.Service, member, importer string) (effect Effect, hasPart bool) {
	states, decision := service.Import.Members, traffic.Decide(service, importer)
	undrained := traffic.Decide(before, importer)
	earlier, _ := undrained.PrimaryTier()
	later, _ := decision.PrimaryTier()
	effect = Effect{Service: service.Import.Key, Promotes: earlier != later}
	effect.PrimaryFails = effect.Promotes && !undrained.ReachesSomeEndpoint()
	// A dual-stack pod has an endpoint in each family, so the family with more of them stands for the service.
	for _, family := range model.Families {
		byCluster, stays := map[string]int{}, map[string]bool{}
		for _, slice := range service.Slices {
			hasPart = hasPart || slice.In(member)
			serving := countServing(slice)
			if slice.Family != family || states[slice.Cluster].IsDown() || serving == 0 {
				continue
			}
			byCluster[slice.Cluster] = cmp.Or(service.Import.Frontends[slice.Cluster].Pods, byCluster[slice.Cluster]+serving)
			isStandby := service.Import.Traffic.Manual && decision.LeftOut(slice)
			stays[slice.Cluster] = !states[slice.Cluster].Is(model.MemberDrained) && !slice.PortsLost && !isStandby
		}
		var ready, left int
		for cluster, count := range byCluster {
			ready += count
			if stays[cluster] {
				left += count
			}
		}
		effect.Ready, effect.Left = max(effect.Ready, ready), max(effect.Left, left)
	}
	return effect, hasPart || effect.Promotes
}

func countServing(slice *model.Slice) (count int) {
	for _, endpoint := range slice.Endpoints {
		if endpoint.Ready && endpoint.Serving && !endpoint.Secondary {
			count++
		}
	}
	return count
}

// OrphanedBy lists the services with manual failover that would get no traffic at all once a member has left, because the other
// members' exports still name it as their primary.
func OrphanedBy(state *hub.State, member string) (orphaned []model.Key) {
	without := *state
	without.Objects = slices.DeleteFunc(slices.Clone(state.Objects), func(object *hub.Object) bool { return object.Member == member })
	for _, service := range Services(&without, "") {
		if traffic.Decide(withState(service.Service, member, model.MemberLive), "").HasOnlyPrimary(member) {
			orphaned = append(orphaned, service.Import.Key)
		}
	}
	return orphaned
}

// covers reports whether a drain is of the whole member, or of the given service.
func covers(drained hub.DrainScope, key model.Key) bool {
	service, isService := drained.Service()
	return !isService || service == key
}

// PartlyKnown lists the members whose Leases have no room for all their namespaces' accept-from, which a preview may then miss.
func PartlyKnown(state *hub.State) []string {
	return slices.DeleteFunc(state.Present(), func(id string) bool { return !state.Members[id].Accepts.Partial })
}
