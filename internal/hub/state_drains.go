package hub

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
)

// DrainOf returns the latest drain or undrain of a member or a service. If the hub has lost data, the members may know a later one.
func (s *State) DrainOf(scope DrainScope) Drain {
	drain := s.MarkOf(scope).Drain
	for _, member := range s.Members {
		reported := member.Drains[scope]
		// A member could report any stamp, so one from the future is ignored.
		if reported.Stamp > max(0, drain.Stamp) && !reported.Stamp.isAfter(s.Now.Add(hubClockError)) {
			drain = reported
		}
	}
	return drain
}

// Orders returns the latest drain or undrain of each member and each service that the hub or any member knows of.
func (s *State) Orders() map[DrainScope]Drain {
	known := slices.Collect(maps.Keys(s.Drains))
	for _, member := range s.Members {
		known = slices.AppendSeq(known, maps.Keys(member.Drains))
	}
	slices.Sort(known)
	orders := map[DrainScope]Drain{}
	for _, scope := range slices.Compact(known) {
		orders[scope] = s.DrainOf(scope)
	}
	return orders
}

// DrainedServices lists, in order, the drains of single services that the hub or any member knows of.
func (s *State) DrainedServices() (drained []DrainScope) {
	for scope, order := range s.Orders() {
		if _, isService := scope.Service(); isService && order.Drained {
			drained = append(drained, scope)
		}
	}
	slices.Sort(drained)
	return drained
}

// PlanRoomFor returns the changes that delete the old marks of undrained services, and an error if there is no room for a new one.
func (s *State) PlanRoomFor(mark DrainMark) (changes []kube.Change, err error) {
	if _, isService := mark.Scope.Service(); !isService || mark.Version != "" {
		return nil, nil
	}
	kept := 0
	for _, scope := range slices.Sorted(maps.Keys(s.Drains)) {
		_, isService := scope.Service()
		switch old := s.Drains[scope]; {
		case !isService:
		case old.Drained || old.Stamp.isAfter(s.Now.Add(-undrainMemory)):
			kept++
		default:
			changes = append(changes, s.markDeletion(old))
		}
	}
	if kept >= MaxServiceDrains && mark.Drained {
		return nil, fmt.Errorf("%d services are drained, or were undrained in the last day, which is the limit: drain a whole member", kept)
	}
	return changes, nil
}

func (s *State) markDeletion(mark *DrainMark) kube.Change {
	return kube.Deletion("the hub's Lease", DrainMarks(s.Client), s.ref(DrainName(mark.Scope), mark.UID, mark.Version))
}

// MarkOf returns the drain mark of a member or a service. If the hub has none, it returns one that is not stored yet.
func (s *State) MarkOf(scope DrainScope) DrainMark {
	return *cmp.Or(s.Drains[scope], &DrainMark{Scope: scope})
}

// MarkFor returns the mark that drains or undrains a member or a service, and reports whether it must be stored.
// An order that is in force already keeps its note, unless the new note gives another reason.
func (s *State) MarkFor(scope DrainScope, drained bool, note DrainNote) (mark DrainMark, isNew bool) {
	mark = s.MarkOf(scope)
	latest := s.DrainOf(scope)
	// A stored mark may have a stamp that no later one could beat, and is then replaced.
	usable := latest.Stamp >= 0 && latest.Stamp < maxStamp
	if mark.Drain == latest && mark.IsRepeatedBy(drained, note) && usable {
		return mark, false
	}
	if !usable {
		latest.Stamp = 0
	}
	mark.Drain = Drain{Drained: drained, Stamp: max(Stamp(s.Now.UnixMicro()), latest.Stamp+1), Note: note}
	return mark, true
}
