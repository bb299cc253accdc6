package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// removal works out what `uninstall`, `leave` or `prune` changes.
// The imports are edited first: once the ledger is gone, nothing may say which addresses were ours.
type removal struct {
	*session
	clusterID        string
	leases           []*coordinationv1.Lease
	assigned         map[model.Key][]netip.Addr
	edits, deletions []plan.Change
}

func newRemoval(s *session, clusterID string) *removal {
	return &removal{session: s, clusterID: strings.ToLower(clusterID), assigned: map[model.Key][]netip.Addr{}}
}

// spareOtherCluster leaves the hub alone if it knows another cluster by this one's ID.
func (r *removal) spareOtherCluster(ctx context.Context) error {
	if r.Hub == nil || r.clusterID == "" {
		return nil
	}
	existing, err := readMembership(ctx, r.Hub, r.clusterID)
	if err == nil {
		err = existing.checkOwn(ctx, r.session)
	}
	if !errors.Is(err, errOtherCluster) {
		return err
	}
	r.out.Warn("leaving the hub alone, as %v", err)
	r.Hub = nil
	return nil
}

type deleter func(ctx context.Context, name string, options metav1.DeleteOptions) error

func (r *removal) delete(kind string, object metav1.Object, remove deleter) {
	name := strings.TrimPrefix(kube.KeyOf(object).String(), "/")
	r.deletions = append(r.deletions, plan.Change{Action: "delete", Object: kind + " " + name, Apply: func(ctx context.Context) error {
		return remove(ctx, object.GetName(), kube.IfUnchanged(string(object.GetUID()), object.GetResourceVersion()))
	}})
}

func (r *removal) deleteClaims(kind string, client *kube.Client, claims []*ledger.Claim) {
	for _, claim := range claims {
		object := &metav1.ObjectMeta{Name: claim.Addr.String(), UID: types.UID(claim.UID), ResourceVersion: claim.Version}
		r.delete(kind, object, client.NetworkingV1().IPAddresses().Delete)
	}
}

func (r *removal) planServices(ctx context.Context) error {
	copies, err := kube.List[*discoveryv1.EndpointSlice](ctx, r.Cluster.Slices(marks.Copied))
	if err != nil {
		return err
	}
	services, err := kube.List[*corev1.Service](ctx, r.Cluster.Core("services", marks.Derived))
	services = slices.DeleteFunc(services, func(service *corev1.Service) bool { return !marks.IsDerived(service) })
	for _, service := range services {
		r.assigned[marks.ImportOf(service)] = kube.ClusterIPs(service)
	}
	r.deleteDerived(services, copies)
	return err
}

func (r *removal) deleteDerived(services []*corev1.Service, copies []*discoveryv1.EndpointSlice) {
	for _, slice := range copies {
		r.delete("EndpointSlice", slice, r.Cluster.DiscoveryV1().EndpointSlices(slice.Namespace).Delete)
	}
	for _, service := range services {
		r.delete("Service", service, r.Cluster.CoreV1().Services(service.Namespace).Delete)
	}
}

func (r *removal) planClaims(ctx context.Context) error {
	claims, err := survey.ClaimsIn(ctx, kube.List, r.Cluster, "")
	if kube.NotServed(err) {
		return nil
	}
	for _, claim := range claims {
		if !claim.Preset && claim.State != ledger.Quarantined {
			r.assigned[claim.Owner] = append(r.assigned[claim.Owner], claim.Addr)
		}
	}
	r.deleteClaims("IPAddress", r.Cluster, claims)
	return err
}

func (r *removal) planHub(ctx context.Context) error {
	if r.Hub == nil {
		return nil
	}
	stored, err := readHub(ctx, r.Hub)
	if err != nil {
		return err
	}
	if stored.missing() != nil && !slices.ContainsFunc(r.leases, isControllers) { // not an error: the last member's uninstall leaves it so
		r.out.Warn("unless an earlier uninstall removed it, there is %v", stored.missing())
	}
	return r.planHolds(ctx, stored)
}

// planHolds drops the cluster's holds, and notes the addresses that it had through them.
func (r *removal) planHolds(ctx context.Context, stored *hubLedger) error {
	others := false
	for _, record := range stored.records {
		for _, family := range record.Holds[r.clusterID].Families {
			r.assigned[record.Service] = append(r.assigned[record.Service], family.Among(record.Addrs)...)
		}
		others = others || record.Damaged || len(record.With(r.clusterID, hub.Hold{}).Holds) > 0
	}
	r.deletions = append(r.deletions, stored.dropMember(r.clusterID)...)
	if others {
		return nil
	}
	// The last member leaves nobody to release the claims.
	claims, err := survey.ClaimsIn(ctx, kube.List, r.Hub, r.Hub.Namespace)
	r.deleteClaims("the hub's IPAddress", r.Hub, claims)
	if stored.pool != nil {
		r.delete("the hub's ConfigMap", stored.pool, r.Hub.CoreV1().ConfigMaps(r.Hub.Namespace).Delete)
	}
	return err
}

func (r *removal) planImports(ctx context.Context) error {
	objects, err := survey.ListImports(ctx, r.Target)
	if kube.NotServed(err) {
		return nil
	}
	for _, object := range objects {
		if imports.IsOurs(object) {
			r.delete("ServiceImport", object, func(ctx context.Context, _ string, options metav1.DeleteOptions) error {
				return r.Cluster.Imports.Delete(ctx, kube.KeyOf(object), options)
			})
			continue
		}
		imp := source.ConvertImport(object)
		if imp != nil {
			r.takeBack(object, slices.Concat(r.assigned[imp.Key], imp.Derived.Addrs, imp.Pooled.Addrs), imp.Assigned().Mode != "")
		}
	}
	return err
}

// takeBack removes addresses from an import along with our notes. If noted is set, it removes those in any case.
func (r *removal) takeBack(object *kube.ServiceImport, addrs []netip.Addr, noted bool) {
	kept := slices.DeleteFunc(slices.Clone(object.Spec.IPs), func(text string) bool {
		addr, _ := netip.ParseAddr(text)
		return slices.Contains(addrs, addr)
	})
	if len(kept) == len(object.Spec.IPs) && !noted {
		return
	}
	key := kube.KeyOf(object)
	diff := plan.LineDiff(fmt.Sprintf("spec.ips: %q", object.Spec.IPs), fmt.Sprintf("spec.ips: %q", kept))
	name := "ServiceImport " + key.String()
	r.edits = append(r.edits, plan.Change{Action: "update", Object: name, Diff: diff, Apply: func(ctx context.Context) error {
		return r.Cluster.SetImportIPs(
			ctx,
			key,
			object.ResourceVersion,
			kept,
			map[string]*string{marks.DerivedService: nil, marks.DerivedAddrs: nil},
		)
	}})
}
