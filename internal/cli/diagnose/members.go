package diagnose

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

func (d *diagnosis) checkMembers(context.Context) error {
	// What a dead controller last saw of the members may no longer be true.
	if d.Exports.IsDown() {
		return nil
	}
	members := d.Exports.Seen.Members
	probes := d.Exports.Probes()
	var unprobed []string
	for _, id := range slices.Sorted(maps.Keys(members)) {
		d.checkMember(id, members[id], probes[id])
		if probes[id].Reach == model.Unprobed && !members[id].Silent {
			unprobed = append(unprobed, id)
		}
	}
	d.noteUnprobed(unprobed, probes)
	for _, id := range slices.Sorted(maps.Keys(d.Exports.Seen.Excess)) {
		d.problem("have it export less or, in this cluster's chart, raise controller.memberLimit and the controller's memory with it",
			"the member %s is past the limit of what one member may make this cluster hold, so %d of its exports and slices are left out",
			id, d.Exports.Seen.Excess[id])
	}
	if len(unprobed) > 0 && d.Exports.Seen.Probing && d.hubIsDown() {
		d.note("if one of them is down, run `kubectl clusterset drain ID --here`",
			"without the hub, nothing would notice the death of these members: %s", strings.Join(unprobed, ", "))
	}
	d.noteServiceDrains(d.Exports.Seen.ServiceDrains, "")
	d.noteServiceDrains(d.Exports.DrainsHere.Drains, " --here")
	return nil
}

func (d *diagnosis) checkMember(id string, member hub.Health, probe survey.Probe) {
	const leftOut = "so it is left out wherever another can take its place"
	if member.Elsewhere {
		d.problem("finish moving the hub: `join` each member to the new one, or give it an invitation",
			"the member %s uses another hub than this cluster, so its endpoints are kept as they last were", id)
	}
	switch {
	case probe.ReturnsIn.Duration > 0:
		d.problem("wait or, if it keeps coming and going, run `kubectl clusterset drain "+id+"`",
			"from here the member %s is %s, "+leftOut, id, probe.Describe())
	case probe.Reach == model.Unreachable && member.Silent:
		d.problem("bring it back or, if it is gone for good, run `kubectl clusterset forget "+id+"`",
			"the member %s is silent on the hub and %s, "+leftOut, id, probe.Describe())
	case probe.Reach == model.Unreachable:
		d.problem(survey.ProbeFix, "from here the member %s is %s, "+leftOut, id, probe.Describe())
	case member.Silent && probe.Reach == model.Reachable:
		d.problem("run `kubectl clusterset diagnose` there, as its controller cannot renew its Lease",
			"the member %s is silent on the hub though it answers probes, "+leftOut+", except by a service that prefers it", id)
	case probe.OnlyPods:
		d.note(survey.ProbeFix, "from here the member %s is %s", id, probe.Describe())
	case member.Silent:
		d.problem("check its controller and its way to the hub or, if it is gone for good, run `kubectl clusterset forget "+id+"`",
			"the member %s is silent, "+leftOut, id)
	}
	if member.Drain.Drained {
		d.note("run `kubectl clusterset undrain "+id+"` when it should have traffic again", "the member %s is drained", id)
	}
	if member.DrainedHere {
		d.note("run `kubectl clusterset undrain "+id+" --here` when it should have traffic again", "the member %s is drained in this cluster", id)
	}
}

// noteUnprobed gives a note for each member that has never answered, and one note for all that publish no address.
func (d *diagnosis) noteUnprobed(ids []string, probes map[string]survey.Probe) {
	const byLease = "judged by the Lease on the hub alone, so a network fault goes unnoticed"
	var unpublished []string
	for _, id := range ids {
		if len(d.Exports.Seen.Probes[id].Addrs) == 0 {
			unpublished = append(unpublished, id)
			continue
		}
		d.note(survey.ProbeFix+"; if pods cannot reach one another, set controller.probe.service in its chart",
			"the member %s is %s, and is "+byLease, id, probes[id].Describe())
	}
	switch {
	case len(unpublished) == 0:
	case d.Exports.Seen.Probing:
		d.note("turn controller.probe.enabled on in their charts",
			"these members are unprobed, as they publish no address for probes, and are "+byLease+": %s", strings.Join(unpublished, ", "))
	default:
		d.note("turn controller.probe.enabled on, or pass --probe-address to the controller",
			"this cluster makes no probes, so the other members are unprobed, and are "+byLease)
	}
}

// noteServiceDrains notes each drain of a single service. flag is what `undrain` needs to end such a drain.
func (d *diagnosis) noteServiceDrains(drains map[hub.DrainScope]hub.Drain, flag string) {
	for _, scope := range slices.Sorted(maps.Keys(drains)) {
		if _, isService := scope.Service(); isService && drains[scope].Drained {
			d.note("run `kubectl clusterset undrain "+scope.Arguments()+flag+"` when it should have traffic again", "%s is drained", scope)
		}
	}
}
