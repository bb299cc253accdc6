package membership

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// revoke plans the removal of a member's account. The bindings go first, since the hub goes on trusting a token for some seconds.
func revoke(ctx context.Context, t install.Target, client *kube.Client, member account.Account) ([]plan.Change, error) {
	// Only the chart has ever made an account for an ID that is too long for a label.
	if hub.CheckMemberID(member.ID) != nil && member.ChartBinding == "" {
		return nil, nil
	}
	all, err := member.Objects()
	if err != nil {
		return nil, err
	}
	planned := plan.Objects{Client: client, Whose: "the hub's "}
	if member.ChartBinding != "" {
		unbindFromChart(ctx, &planned, member)
	}
	if len(planned.Changes) > 0 {
		t.Warn("the chart's former shape=hub made the account %s: take %s out of its members, if anything still applies that chart",
			member.Key, member.ID)
	}
	for _, object := range slices.Backward(all) {
		planned.Delete(ctx, object)
	}
	if kube.Denied(planned.Err) {
		t.Warn("the credential of %s is not revoked: %v", member.ID, planned.Err)
		return nil, nil
	}
	// The invitation is of no use without its account, so an operator who may not delete its Secret gets no error.
	tidying := plan.Objects{Client: client, Whose: planned.Whose}
	tidying.Delete(ctx, plan.Object("v1", "Secret", member.Namespace, member.InvitationName()))
	return append(planned.Changes, tidying.Changes...), planned.Err
}

// unbindFromChart takes an account out of the two bindings that all members of a hub from the chart's former shape=hub have in common.
func unbindFromChart(ctx context.Context, planned *plan.Objects, member account.Account) {
	for _, name := range []*unstructured.Unstructured{
		plan.Object(rbacv1.SchemeGroupVersion.String(), "RoleBinding", member.Namespace, member.ChartBinding),
		plan.Object(rbacv1.SchemeGroupVersion.String(), "ClusterRoleBinding", "", member.ChartBinding),
	} {
		binding := planned.Get(ctx, name)
		if binding == nil {
			continue
		}
		subjects, _, _ := unstructured.NestedSlice(binding.Object, "subjects")
		binding.Object["subjects"] = slices.DeleteFunc(subjects, func(subject any) bool {
			fields, _ := subject.(map[string]any)
			return fields["name"] == member.Name && fields["namespace"] == member.Namespace
		})
		planned.Ensure(ctx, binding)
	}
}
