package membership

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Join invites a cluster and accepts the invitation in it, for an operator who has access to both the cluster and the hub.
// The trade goes through the operator's access, so it works even if only the pods can use the address in the invitation.
type Join struct {
	Invite
	// Secret is set by Plan to the Secret that the member's pods mount, or will mount.
	Secret *install.HubSecret
}

// Plan returns the changes on the hub and in the member. It fills in an empty ID from the cluster.
// A member whose credential is good gets no new invitation, so a repeated `join` changes nothing.
func (j *Join) Plan(ctx context.Context) ([]plan.Change, error) {
	j.Invitation = credential.Credential{Origin: credential.Origin{ClusterID: j.ID}}
	accept := &Accept{Target: j.Target, Invitation: &j.Invitation, SecretKey: j.SecretKey}
	if err := accept.read(ctx); err != nil {
		return nil, err
	}
	j.ID, j.Secret = j.Invitation.ClusterID, accept.Secret
	if err := j.claimID(ctx); err != nil {
		return nil, err
	}
	if err := j.draftInvitation(j.Secret.Credential); err != nil {
		return nil, err
	}
	onHub, accountErr := j.planAccount(ctx)
	drains, drainsErr := j.planDrains(ctx)
	here, memberErr := j.planMember(ctx, accept)
	changes := slices.Concat(onHub, drains, here)
	if !j.hasGoodCredential() {
		warnIfLoopback(j.Target, j.Invitation.Way)
		accept.Hub = j.Hub
		changes = slices.Concat(changes, []plan.Change{j.planToken()}, accept.planSecrets())
	}
	return changes, cmp.Or(accountErr, drainsErr, memberErr)
}

// Confirm plans again once the changes are made, since an object that needed no change may have been changed in the meantime.
func (j *Join) Confirm(ctx context.Context) (err error) {
	j.HubSecret, err = j.FindHubSecret(ctx)
	if err != nil {
		return err
	}
	left, err := j.Plan(ctx)
	if err == nil && len(left) > 0 {
		return fmt.Errorf("something was changed meanwhile, so run this again: it has yet to %s %s", left[0].Action, left[0].Object)
	}
	return err
}

// claimID refuses an ID that the hub has for another cluster. Otherwise it has the account record this cluster's UID,
// so that another cluster's `join` is refused even before this one's controller has run.
func (j *Join) claimID(ctx context.Context) (err error) {
	if err := j.Read(ctx); err != nil {
		return err
	}
	if j.IsFederated() {
		const fix = "to give it one, first run `kubectl clusterset invite %[1]s --user=`"
		return fmt.Errorf("%s has a federated identity, and needs no token: "+fix, j.ID)
	}
	if err := j.member.checkFree(ctx, j.Target); err != nil {
		return err
	}
	j.account.ClusterUID, err = clusterUID(ctx, j.Target)
	return err
}

// hasGoodCredential reports whether the member has all that the drafted invitation would give it:
// the same options, and a token of the same account that is being renewed.
func (j *Join) hasGoodCredential() bool {
	present := j.Secret.Credential
	wanted := j.Invitation
	wanted.Context, wanted.Token = present.Context, present.Token
	wanted.Kind, wanted.From = present.Kind, present.From
	wanted.Secret = j.Secret.Key
	if present.Kind == credential.Invitation {
		wanted.Secret = j.Secret.OwnKey()
	}
	claims := credential.ClaimsOf(present.Token)
	isRenewed := j.account.UID != "" && claims.AccountUID == j.account.UID && claims.Remaining() > credential.Overdue
	return isRenewed && reflect.DeepEqual(wanted, present)
}

// planDrains copies the drains that the member knows to a hub that it is moving to.
// A hub at the same address knows them better than the member does, unless it was rebuilt and has no members yet.
func (j *Join) planDrains(ctx context.Context) (changes []plan.Change, err error) {
	controller, err := survey.ReadController(ctx, j.Target)
	isMoving := controller.Seen.Hub != "" && controller.Seen.Hub != kube.Place(j.Invitation.Server, j.Hub.Namespace)
	if !isMoving && (j.member.account.Admitted || len(j.member.state.Members) > 0) {
		return nil, nil
	}
	known := maps.Collect(maps.All(controller.Seen.ServiceDrains))
	for id, seen := range controller.Seen.Members {
		known[hub.DrainScope(id)] = seen.Drain
	}
	for _, scope := range slices.Sorted(maps.Keys(known)) {
		mark := j.member.state.MarkOf(scope)
		if known[scope].Stamp > mark.Stamp && (known[scope].Drained || mark.Drained) {
			mark.Drain = known[scope]
			store := func(ctx context.Context) error { return mark.Store(ctx, j.Hub) }
			changes = append(changes, plan.Change{Action: "mark", Object: mark.String() + " on the hub, as on the last one", Apply: store})
		}
	}
	return changes, err
}

// planMember plans the member's objects, apart from its Secrets.
func (j *Join) planMember(ctx context.Context, accept *Accept) ([]plan.Change, error) {
	planned := accept.planCRDs(ctx)
	hubSystem, hubErr := j.Hub.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	isHubsNamespace := string(hubSystem.UID) == j.account.ClusterUID && j.Secret.Key.Namespace == j.Hub.Namespace
	if !isHubsNamespace {
		planned.Create(ctx, plan.Namespace(j.Secret.Key.Namespace))
	}
	propertiesErr := j.planProperties(ctx, planned, hubSystem.UID)
	return planned.Changes, cmp.Or(planned.Err, hubErr, propertiesErr)
}
