package membership

import (
	"cmp"
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// revoke plans the removal of a member's account. The bindings go first, since the hub goes on trusting a token for some seconds.
func revoke(ctx context.Context, t install.Target, client *kube.Client, member account.Account) ([]plan.Change, error) {
	if hub.CheckMemberID(member.ID) != nil && !member.FromChart { // so `join` has made nothing
		return nil, nil
	}
	all, err := member.Objects()
	if err != nil {
		return nil, err
	}
	planned := plan.Objects{Client: client, Whose: "the hub's "}
	if member.FromChart {
		t.Warn("the chart on the hub made the account %s: take %s out of its members, or the next upgrade makes it again",
			member.Key, member.ID)
		planned.Changes, planned.Err = unbindFromChart(ctx, client, member)
	}
	for _, object := range slices.Backward(all) {
		planned.Delete(ctx, object)
	}
	if kube.Denied(planned.Err) {
		t.Warn("the credential of %s is not revoked: %v", member.ID, planned.Err)
		return nil, nil
	}
	return append(planned.Changes, planEndOfInvitation(ctx, client, member)...), planned.Err
}

// planEndOfInvitation only tidies up, as an invitation is of no use without its account. So it does without access to Secrets.
func planEndOfInvitation(ctx context.Context, client *kube.Client, member account.Account) []plan.Change {
	anchor := &unstructured.Unstructured{}
	anchor.SetAPIVersion("v1")
	anchor.SetKind("Secret")
	anchor.SetNamespace(member.Namespace)
	anchor.SetName(member.InvitationName())
	planned := plan.Objects{Client: client, Whose: "the hub's "}
	planned.Delete(ctx, anchor)
	return planned.Changes
}

// unbindFromChart takes the account out of the bindings that the chart's members share.
func unbindFromChart(ctx context.Context, client *kube.Client, member account.Account) (changes []plan.Change, err error) {
	rbac := client.RbacV1()
	isMember := func(subject rbacv1.Subject) bool {
		return subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace == member.Namespace && subject.Name == member.Name
	}
	unbind := func(object string, subjects *[]rbacv1.Subject, update func(context.Context) error) {
		if slices.ContainsFunc(*subjects, isMember) {
			*subjects = slices.DeleteFunc(*subjects, isMember)
			changes = append(changes, plan.Change{Action: "update", Object: "the hub's " + object, Diff: "-" + member.Name + "\n", Apply: update})
		}
	}
	fromChart := func(resource string) kube.Collection {
		return client.Collect(rbac.RESTClient(), resource, install.ChartLabel)
	}
	local, localErr := kube.List[*rbacv1.RoleBinding](ctx, fromChart("rolebindings").In(member.Namespace))
	for _, binding := range local {
		unbind("RoleBinding "+kube.KeyOf(binding).String(), &binding.Subjects, func(ctx context.Context) error {
			_, err := rbac.RoleBindings(binding.Namespace).Update(ctx, binding, metav1.UpdateOptions{})
			return err
		})
	}
	global, globalErr := kube.List[*rbacv1.ClusterRoleBinding](ctx, fromChart("clusterrolebindings"))
	for _, binding := range global {
		unbind("ClusterRoleBinding "+binding.Name, &binding.Subjects, func(ctx context.Context) error {
			_, err := rbac.ClusterRoleBindings().Update(ctx, binding, metav1.UpdateOptions{})
			return err
		})
	}
	return changes, cmp.Or(localErr, globalErr)
}
