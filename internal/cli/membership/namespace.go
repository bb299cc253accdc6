package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// HubNamespaces returns the sorted namespaces that hold a hub, as far as the user may see. It looks in the client's namespace, or in all
// if the client has none.
func HubNamespaces(ctx context.Context, client *kube.Client) ([]string, error) {
	accounts, accountsErr := account.All(ctx, client)
	leases, leasesErr := kube.ListIfAllowed[*coordinationv1.Lease](ctx, hub.Members(client))
	pools, poolsErr := kube.ListIfAllowed[*corev1.ConfigMap](ctx, hub.Pool(client))
	namespaces := sets.New[string]()
	for _, found := range accounts {
		namespaces.Insert(found.Namespace)
	}
	for _, lease := range leases {
		namespaces.Insert(lease.Namespace)
	}
	for _, pool := range pools {
		namespaces.Insert(pool.Namespace)
	}
	err := cmp.Or(accountsErr, leasesErr, poolsErr)
	if client.Namespace != "" || err != nil {
		return sets.List(namespaces), err
	}
	approved, err := approvedNamespaces(ctx, client)
	return sets.List(namespaces.Intersection(approved)), err
}

// approvedNamespaces returns the namespaces that a cluster-scoped object of ours names. In any other, a tenant could imitate a hub's
// objects.
func approvedNamespaces(ctx context.Context, client *kube.Client) (sets.Set[string], error) {
	approved := sets.New(install.DefaultNamespace)
	grants, grantsErr := install.ChartGrants(ctx, client)
	for _, grant := range grants {
		approved.Insert(grant.Release)
	}
	collection := client.Collect(client.AdmissionregistrationV1().RESTClient(), "validatingadmissionpolicybindings", marks.Joined)
	bindings, bindingsErr := kube.ListIfAllowed[*admissionv1.ValidatingAdmissionPolicyBinding](ctx, collection)
	for _, binding := range bindings {
		// A policy binding's name ends in the hub's namespace.
		approved.Insert(binding.Name[strings.LastIndexByte(binding.Name, '.')+1:])
	}
	return approved, cmp.Or(grantsErr, bindingsErr)
}

func (i *Invite) chooseNamespace(ctx context.Context) error {
	if !model.IsLabel(i.Hub.Namespace) {
		return fmt.Errorf("%s is not a namespace's name", model.Quote(i.Hub.Namespace))
	}
	own, err := HubNamespaces(ctx, i.Hub)
	if err != nil || len(own) > 0 {
		return err
	}
	if i.MayMoveHub {
		if err := i.placeNewHub(ctx); err != nil {
			return err
		}
	}
	return i.warnOfConfigMaps(ctx)
}

// placeNewHub chooses the namespace of a new hub. It refuses to start a second clusterset on a cluster by accident.
func (i *Invite) placeNewHub(ctx context.Context) error {
	// Members can read every ConfigMap in the hub's namespace, so the hub should have one to itself.
	if i.Hub.Namespace == metav1.NamespaceDefault {
		i.Hub = i.Hub.In(install.DefaultNamespace)
	}
	others, err := HubNamespaces(ctx, i.Hub.In(""))
	if len(others) > 0 && !slices.Contains(others, i.Hub.Namespace) {
		return fmt.Errorf("the hub has members in the namespace %s, and none in %s: pass --hub-namespace %s to join them, "+
			"or name another to start a second clusterset", strings.Join(others, " and "), i.Hub.Namespace, others[0])
	}
	return err
}

func (i *Invite) warnOfConfigMaps(ctx context.Context) error {
	const selector = marks.ManagedBy + "!=" + marks.Manager + ",app.kubernetes.io/name!=clusterset"
	others := i.Hub.Core("configmaps", selector).In(i.Hub.Namespace)
	others.Fields = "metadata.name!=kube-root-ca.crt"
	found, err := kube.ListIfAllowed[*corev1.ConfigMap](ctx, others)
	if len(found) > 0 {
		i.Warn("every member can read the ConfigMaps of the hub's namespace %s, such as %s: --hub-namespace names another",
			i.Hub.Namespace, found[0].Name)
	}
	return err
}
