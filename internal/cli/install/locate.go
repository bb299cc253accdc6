package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// DefaultNamespace is where the docs install the chart.
	DefaultNamespace = "clusterset"
	// NameTheInstall is the fix for an install that a command cannot choose by itself.
	NameTheInstall = "name the install's namespace with --install-namespace"

	nameLabel       = "app.kubernetes.io/name"
	eitherProgram   = nameLabel + " in (clusterset, clusterset-controller)"
	controllersName = "clusterset-controller"
)

// Location says which namespaces hold the install. An object with our labels counts only there, since a tenant can make one anywhere else.
type Location struct {
	// Namespaces is never empty. The first is the one that the operator has named, or else that of the chart's release.
	Namespaces []string
	// Guessed is true if neither the cluster nor the operator has named a namespace, so that Namespaces has only the default.
	Guessed bool
	// HasController is true if the chart has installed the controller.
	HasController bool
}

// Has reports whether a namespace is one of the install's.
func (l Location) Has(namespace string) bool { return slices.Contains(l.Namespaces, namespace) }

// Locate finds the install by the chart's ClusterRoleBindings, which only a cluster's administrator can write.
// It returns an error if there are two installs, and the operator has not chosen one.
func (s Target) Locate(ctx context.Context) (Location, error) {
	grants, err := ChartGrants(ctx, s.Cluster)
	if err != nil {
		return Location{}, err
	}
	location, err := locate(grants, s.InstallNamespace)
	if err == nil && !location.Guessed && s.Located != nil {
		s.Located(location)
	}
	return location, err
}

// keepInstalled drops the objects that are outside the install's namespaces. If the location is only a guess, those may be the real
// ones, so it warns of each.
func keepInstalled[O metav1.Object](s Target, location Location, kind string, objects []O) []O {
	return slices.DeleteFunc(objects, func(object O) bool {
		isElsewhere := !location.Has(object.GetNamespace())
		if isElsewhere && location.Guessed {
			s.Warn(
				"ignoring the %s %s, as nothing shows that an administrator made it; if you know that one did, %s",
				kind,
				kube.KeyOf(object),
				NameTheInstall,
			)
		}
		return isElsewhere
	})
}

// Part is the part of a release to which one of the chart's bindings gives access.
type Part uint8

// A location lists its namespaces in the order of these parts.
const (
	// PartDeployment is the plugin in the chart's own CoreDNS.
	PartDeployment Part = iota
	PartController
	// PartInPlace is the plugin in the cluster's CoreDNS.
	PartInPlace
	// PartHub is the members' accounts from the chart's former shape=hub, whose binding may still exist. It is not an install.
	PartHub
)

// Grant is one of the chart's ClusterRoleBindings.
type Grant struct {
	Part    Part
	Binding string
	Account model.Key
	// Release is the namespace of the chart's release.
	Release string
}

// ChartGrants lists the chart's ClusterRoleBindings in a cluster. There are none for a user who may not list them.
func ChartGrants(ctx context.Context, cluster *kube.Client) (grants []Grant, err error) {
	collection := cluster.Collect(cluster.RbacV1().RESTClient(), "clusterrolebindings", eitherProgram)
	bindings, err := kube.ListIfAllowed[*rbacv1.ClusterRoleBinding](ctx, collection)
	for _, binding := range bindings {
		i := slices.IndexFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return subject.Kind == rbacv1.ServiceAccountKind })
		if i >= 0 {
			grants = append(grants, readGrant(binding, model.Key{Namespace: binding.Subjects[i].Namespace, Name: binding.Subjects[i].Name}))
		}
	}
	return grants, err
}

// readGrant tells the parts apart by the chart's naming. A binding is NAME.NAMESPACE, the Deployment's account is NAME, and a hub
// member's is NAME-ID.
func readGrant(binding *rbacv1.ClusterRoleBinding, account model.Key) Grant {
	grant := Grant{Binding: binding.Name, Account: account, Release: account.Namespace}
	dot := strings.LastIndexByte(binding.Name, '.')
	name, namespace := binding.Name[:max(0, dot)], binding.Name[dot+1:]
	switch {
	case binding.Labels[nameLabel] == controllersName:
		grant.Part = PartController
	case account.Name == name:
		grant.Part = PartDeployment
	case account.Namespace == namespace && strings.HasPrefix(account.Name, name+"-"):
		grant.Part = PartHub
	default:
		grant.Part, grant.Release = PartInPlace, namespace
	}
	return grant
}

func locate(grants []Grant, named string) (Location, error) {
	grants = slices.DeleteFunc(slices.Clone(grants), func(grant Grant) bool { return grant.Part == PartHub })
	chosen := slices.DeleteFunc(slices.Clone(grants), func(grant Grant) bool { return named != "" && grant.Release != named })
	switch {
	case len(grants) == 0 && named == "":
		return Location{Namespaces: []string{DefaultNamespace}, Guessed: true}, nil
	case len(chosen) == 0:
		// The operator has named a namespace in which something runs without the chart.
		chosen = grants
	}
	slices.SortStableFunc(chosen, func(a, b Grant) int { return cmp.Compare(a.Part, b.Part) })
	var location Location
	if named != "" {
		location.Namespaces = []string{named}
	}
	for i, grant := range chosen {
		location.HasController = location.HasController || grant.Part == PartController
		if i > 0 && chosen[i-1].Part == grant.Part {
			return Location{}, errTwoInstalls(chosen[i-1], grant)
		}
		for _, namespace := range []string{grant.Release, grant.Account.Namespace} {
			if !location.Has(namespace) {
				location.Namespaces = append(location.Namespaces, namespace)
			}
		}
	}
	return location, nil
}

func errTwoInstalls(a, b Grant) error {
	const found = "this cluster has two installs, whose ClusterRoleBindings are %s and %s: uninstall one"
	if a.Release == b.Release {
		return fmt.Errorf(found, a.Binding, b.Binding)
	}
	return fmt.Errorf(found+", or %s, as %s or %s", a.Binding, b.Binding, NameTheInstall, a.Release, b.Release)
}

// Controllers returns the install's Deployments of the controller.
func (s Target) Controllers(ctx context.Context) ([]Workload, error) {
	location, err := s.Locate(ctx)
	if err != nil {
		return nil, err
	}
	return s.workloadsAt(ctx, location, ControllerLabel)
}

func (s Target) workloadsAt(ctx context.Context, location Location, selector string) (all []Workload, err error) {
	for _, namespace := range location.Namespaces {
		workloads, err := s.Workloads(ctx, namespace, selector)
		if err != nil {
			return nil, err
		}
		all = append(all, workloads...)
	}
	return all, nil
}

// Leases returns the install's leader-election Leases of one name.
// A program that the chart has not installed keeps its Lease in kube-system if it is the cluster's DNS,
// and in default if it is run by hand.
func (s Target) Leases(ctx context.Context, name string) ([]*coordinationv1.Lease, error) {
	location, err := s.Locate(ctx)
	if err != nil {
		return nil, err
	}
	leases, err := kube.List[*coordinationv1.Lease](ctx, s.Cluster.Leases(marks.Ours).Named(name))
	location.Namespaces = append(location.Namespaces, metav1.NamespaceSystem)
	isThere := slices.ContainsFunc(leases, func(lease *coordinationv1.Lease) bool { return location.Has(lease.Namespace) })
	if !isThere && (location.Guessed || (name == marks.ControllerLease && !location.HasController)) {
		location = Location{Namespaces: []string{metav1.NamespaceDefault}, Guessed: true}
	}
	return keepInstalled(s, location, "Lease", leases), err
}
