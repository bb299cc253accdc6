package membership

import (
	"context"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/kube"
)

// PlanForget returns the changes that revoke another member's account, and take it off the hub.
func PlanForget(ctx context.Context, t install.Target, client *kube.Client, id string, timeout time.Duration) ([]plan.Change, error) {
	member, err := readMember(ctx, client, id)
	if err != nil {
		return nil, err
	}
	if !member.state.HasLedger() && len(member.state.Members) == 0 && len(member.accounts) == 0 {
		return nil, errNoLedger(client)
	}
	if err := checkNotPrimary(member.state, id); err != nil {
		return nil, err
	}
	switch memberHealth := member.state.HealthOf(id); {
	case memberHealth.Elsewhere:
		t.Warn("%s uses another hub and may well serve: this takes its exports from the members on this one", id)
	case !memberHealth.Silent:
		t.Warn("%s is live, and will keep what it has imported: `kubectl clusterset leave` there cleans up both sides", id)
	}
	forgetting := departure(t, id, timeout)
	forgetting.Imported, err = importsFrom(ctx, t.Cluster, id)
	// The current context may well be the dead cluster's, so a failure there must not stop the command.
	if err != nil {
		t.Warn("going by the hub alone: %v", kube.Cause(err))
	}
	forgetting.Imported = forgetting.Imported || member.state.HealthOf(id).Elsewhere
	revocation, err := revoke(ctx, t, client, member.account)
	return slices.Concat(revocation, member.state.PlanDeparture(forgetting)), err
}

// importsFrom reports whether the controller has given a cluster anything of a member's.
func importsFrom(ctx context.Context, cluster *kube.Client, member string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, install.OptionalTimeout)
	defer cancel()
	others, err := otherMembers(ctx, cluster, "")
	return slices.Contains(others, member), err
}
