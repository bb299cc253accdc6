package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/preview"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CheckScope refuses to drain a member or an export that the hub does not know, which is most likely a typing error.
func CheckScope(state *hub.State, drained hub.DrainScope) error {
	id := drained.Member()
	service, isService := drained.Service()
	exports := slices.ContainsFunc(state.ExportsOf(service), func(object *hub.Object) bool { return object.Member == id })
	switch {
	case state.DrainOf(drained).Stamp != 0:
		return nil
	case !state.Knows(id):
		return fmt.Errorf("the hub in the %s namespace of %s has no member %s: `kubectl clusterset members` lists them",
			state.Client.Namespace, state.Client.Host, model.Quote(id))
	case isService && !exports && len(preview.Drain(state, drained)) == 0:
		return fmt.Errorf("%s does not export %s: `kubectl clusterset status --clusterset` lists what it does", id, service)
	}
	return nil
}

// YetToApply lists the live members that have not applied a drain mark yet.
func YetToApply(state *hub.State, mark hub.DrainMark) []string {
	live, silent := state.Lagging(mark.AppliedBy)
	// Every member looks silent just after an outage of the hub, and the drain must not then count as applied.
	if len(silent) == len(state.Present()) {
		return []string{"any member at all"}
	}
	return live
}

// checkNotPrimary refuses the departure of a member that a service with manual failover would go on waiting for.
func checkNotPrimary(state *hub.State, id string) error {
	if orphaned := preview.OrphanedBy(state, id); len(orphaned) > 0 {
		return fmt.Errorf("these have manual failover, and would get no traffic once %s has gone: %s; "+
			"first remove cluster=%[1]s from %[3]s in the other members' exports", id, hub.SomeOf(orphaned), marks.Prefer)
	}
	return nil
}

// NewNote returns the note for an order that the client's user gives now.
// It returns all that it could learn beside any error, since a drain in an emergency must not fail for want of its record.
func NewNote(ctx context.Context, client *kube.Client, reason string) (hub.DrainNote, error) {
	const longestDelay = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, longestDelay)
	defer cancel()
	note := hub.DrainNote{Reason: reason}
	now, clockErr := client.Now(ctx)
	if clockErr == nil {
		note.At = now.Unix()
	}
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err == nil {
		note.By = review.Status.UserInfo.Username
	}
	return note.Clipped(), cmp.Or(clockErr, err)
}
