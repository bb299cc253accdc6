package membership

import (
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// CheckSubject refuses to drain what a hub knows nothing of, which is most likely a typing error.
func CheckSubject(state *hub.State, subject hub.Subject) error {
	id := subject.Member()
	service, isService := subject.Service()
	exports := slices.ContainsFunc(state.ExportsOf(service), func(object *hub.Object) bool { return object.Member == id })
	switch {
	case state.DrainOf(subject).Stamp != 0:
		return nil
	case !state.Knows(id):
		return fmt.Errorf("the hub in the %s namespace of %s has no member %s: `kubectl clusterset members` lists them",
			state.Client.Namespace, state.Client.Host, model.Quote(id))
	case isService && !exports:
		return fmt.Errorf("%s does not export %s: `kubectl clusterset status --clusterset` lists what it does", id, service)
	}
	return nil
}

// YetToApply lists the members that a drain must wait for. One of an earlier release never applies that of a single service.
func YetToApply(state *hub.State, mark hub.DrainMark) []string {
	_, isService := mark.Subject.Service()
	live, silent := state.Lagging(func(member *hub.MemberLease) bool { return mark.AppliedBy(member) || (isService && !member.Steers) })
	if len(silent) == len(state.Present()) { // as they all are when the hub is just back
		return []string{"any member at all"}
	}
	return live
}
