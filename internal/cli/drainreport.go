package cli

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/preview"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

func servicesWhere(effects []preview.Effect, matches func(preview.Effect) bool) hub.SomeServices {
	var services []model.Key
	for _, effect := range effects {
		if matches(effect) {
			services = append(services, effect.Service)
		}
	}
	return hub.SomeOf(services)
}

func primaryFails(effect preview.Effect) bool { return effect.PrimaryFails }

// printEffects says what the order will do, before the operator is asked to confirm it.
func (o *drainOptions) printEffects(out *output.Printer, effects []preview.Effect) {
	member := o.target.Member()
	promoted := servicesWhere(effects, func(e preview.Effect) bool { return e.Promotes })
	if !o.drained {
		if promoted.Count > 0 {
			out.Warn("these have manual failover, and go back to %s, so make sure that no other cluster takes writes: %s", member, promoted)
		}
		if failing := servicesWhere(effects, primaryFails); failing.Count > 0 {
			out.Warn("these will fail, as %s has no ready endpoint for them or is down: %s", member, failing)
		}
		return
	}
	o.printKept(out, effects)
	for _, effect := range effects {
		if effect.Kept == "" {
			out.Say("%s keeps %d of %d ready endpoints.", effect.Service, effect.Left, effect.Ready)
		}
		if effect.Kept == "" && len(effect.UnmovedIn) > 0 {
			out.Warn("%s will fail for the clients in %s, from where its next tier is down, drained or failing",
				effect.Service, output.JoinSome(effect.UnmovedIn, ", "))
		}
	}
	if emptied := servicesWhere(effects, preview.Effect.LeavesNothing); emptied.Count > 0 {
		out.Warn("these will have no ready endpoint left, so their traffic will fail: %s", emptied)
	}
	halved := servicesWhere(effects, func(e preview.Effect) bool { return e.Left > 0 && 2*e.Left <= e.Ready && !e.Promotes })
	if halved.Count > 0 {
		out.Warn("these keep half of their ready endpoints or fewer, which may be too few for their load or for a quorum: %s", halved)
	}
	if promoted.Count > 0 {
		out.Warn("these have manual failover, and go to their next tier, so make sure that %s takes no more writes: %s", member, promoted)
	}
	out.Say("Open connections to %s stay until their clients close them.", member)
}

func (o *drainOptions) printKept(out *output.Printer, effects []preview.Effect) {
	kept := slices.DeleteFunc(slices.Clone(effects), func(e preview.Effect) bool { return e.Kept == "" })
	service, isService := o.target.Service()
	switch {
	case len(kept) > 0:
		out.Say("Only %s serves these, or one of their ports or address families, so it will keep that traffic:", o.target.Member())
	case slices.ContainsFunc(effects, func(e preview.Effect) bool { return e.LeavesNothing() || len(e.UnmovedIn) > 0 }):
	case isService:
		out.Say("Another member can take over %s.", service)
	default:
		out.Say("Another live member can take over each service that %s serves.", o.target)
	}
	for _, one := range kept {
		switch {
		case len(one.UnmovedIn) > 0:
			out.Say("  %s, for the clients in %s, from where its other exporters are down, drained or failing",
				one.Service, output.JoinSome(one.UnmovedIn, ", "))
		case one.Kept == traffic.OwnNodes:
			out.Say("  %s, for its own clients, as internalTrafficPolicy is Local", one.Service)
		default:
			out.Say("  %s", one.Service)
		}
	}
}

// conclude ends an order that has been applied. It fails a drain after which it is not safe to stop the member's pods, since a script
// would go on to do so. It also fails an undrain that has sent traffic to a manual primary that cannot take it.
// unmoved has, by member, the services that the member says it has not moved.
func (o *drainOptions) conclude(out *output.Printer, effects []preview.Effect, unmoved map[string]hub.SomeServices, changed bool) error {
	var faults []string
	for _, id := range slices.Sorted(maps.Keys(unmoved)) {
		const format = "the clients in %s cannot move from %s for %s, as the other exporters are down, drained or failing from there"
		faults = append(faults, fmt.Sprintf(format, id, o.target.Member(), unmoved[id]))
	}
	if emptied := servicesWhere(effects, preview.Effect.LeavesNothing); emptied.Count > 0 {
		faults = append(faults, "no ready endpoint is left for "+emptied.String())
	}
	arguments := o.target.Arguments()
	if o.here {
		arguments += " --here"
	}
	if o.drained && len(faults) > 0 {
		return fmt.Errorf("the drain is in force, but do not stop the pods of %s: %s. Mend that and run this again, "+
			"or run `kubectl clusterset undrain %s`", o.target, output.JoinSome(faults, "; "), arguments)
	}
	if failing := servicesWhere(effects, primaryFails); !o.drained && failing.Count > 0 {
		return fmt.Errorf("the drain has ended, and these fail until %s has a ready endpoint for them: %s. If the standby is still "+
			"the only primary, `kubectl clusterset drain %s` sends the traffic back to it", o.target.Member(), failing, arguments)
	}
	if changed {
		out.Say("Done.")
	}
	return nil
}
