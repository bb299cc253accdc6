// Package footprint finds what the allocator's modes have made for a cluster, so that it can be removed.
// It plans to take out of an import only the addresses that our own objects or notes show to be ours.
package footprint

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// Footprint is the objects of some modes of allocation. It starts empty, and its methods add one mode's objects each.
type Footprint struct {
	Services []*corev1.Service
	Copies   []*discoveryv1.EndpointSlice
	Claims   []*ledger.Claim
	// Holds counts the cluster's holds on a hub.
	Holds int
	// OnHub is true if the hub has any of those holds, or the cluster's quarantine setting.
	OnHub bool
	// Addrs has the addresses that all these objects gave, by import.
	Addrs map[model.Key][]netip.Addr

	cluster *kube.Client
	// derived is true once ReadDerived has been called.
	derived bool
	// noted has the imports whose notes are removed even if they have none of Addrs.
	noted map[model.Key]bool
}

// New returns an empty footprint.
func New(cluster *kube.Client) *Footprint {
	return &Footprint{Addrs: map[model.Key][]netip.Addr{}, cluster: cluster, noted: map[model.Key]bool{}}
}

// ReadDerived adds the objects of `allocate service` and `route`.
func (f *Footprint) ReadDerived(ctx context.Context) error {
	services, err := kube.List[*corev1.Service](ctx, f.cluster.Core("services", marks.Derived))
	if err != nil {
		return err
	}
	f.derived = true
	for _, service := range services {
		if marks.IsDerived(service) {
			f.Services = append(f.Services, service)
			f.add(marks.ImportOf(service), kube.ClusterIPs(service)...)
		}
	}
	f.Copies, err = kube.List[*discoveryv1.EndpointSlice](ctx, f.cluster.Slices(marks.Copied))
	f.Copies = slices.DeleteFunc(f.Copies, func(slice *discoveryv1.EndpointSlice) bool { return marks.ImportOf(slice).Name == "" })
	return err
}

// ReadClaims adds the claims of a pool whose ledger is in the cluster.
func (f *Footprint) ReadClaims(ctx context.Context) (err error) {
	f.Claims, err = ledger.ListClaims(ctx, f.cluster, "")
	for _, claim := range f.Claims {
		if !claim.Preset && claim.State != ledger.Quarantined {
			f.add(claim.Owner, claim.Addr)
		}
	}
	return err
}

// AddHolds adds a member's holds. hub.State.PlanRelease drops them.
func (f *Footprint) AddHolds(state *hub.State, member string) {
	f.OnHub = state.UsesPool(member)
	for _, record := range state.Records {
		if !record.Holds[member].Empty() {
			f.Holds++
			f.add(record.Service, record.AssignedTo(member)...)
		}
	}
}

// AddNote adds what any mode has noted on an import.
func (f *Footprint) AddNote(imp *model.Import) {
	f.add(imp.Key, slices.Concat(imp.Derived.Addrs, imp.Pooled.Addrs)...)
	f.noted[imp.Key] = imp.Assigned().Mode != ""
}

func (f *Footprint) add(imp model.Key, addrs ...netip.Addr) {
	f.Addrs[imp] = append(f.Addrs[imp], addrs...)
}

// Objects counts the Services, copies, claims and holds.
func (f *Footprint) Objects() int { return len(f.Services) + len(f.Copies) + len(f.Claims) + f.Holds }

// PlanRemoval returns the changes that take Addrs out of some imports, and then delete the objects in the cluster.
// The imports come first: once the objects are gone, nothing may say which addresses were ours.
func (f *Footprint) PlanRemoval(imports []*kube.ServiceImport) (changes []kube.Change) {
	for _, imp := range imports {
		changes = append(changes, f.takeBack(imp)...)
	}
	for _, slice := range f.Copies {
		changes = append(changes, kube.Deletion("EndpointSlice", f.cluster.Slices(""), kube.RefOf(slice)))
	}
	for _, service := range f.Services {
		changes = append(changes, kube.Deletion("Service", f.cluster.Core("services", ""), kube.RefOf(service)))
	}
	for _, claim := range f.Claims {
		changes = append(changes, kube.Deletion("IPAddress", f.cluster.IPAddresses(""), claim.Ref()))
	}
	return changes
}

// takeBack returns the change that removes our addresses and annotations from an import, if it has any.
func (f *Footprint) takeBack(imp *kube.ServiceImport) []kube.Change {
	key := kube.KeyOf(imp)
	kept := f.withoutOurs(imp)
	if len(kept) == len(imp.Spec.IPs) && !f.noted[key] && len(f.hiding(imp)) == 0 {
		return nil
	}
	return []kube.Change{{
		Action: "update",
		Object: "ServiceImport " + key.String(),
		Diff:   fmt.Sprintf("-spec.ips: %q\n+spec.ips: %q\n", imp.Spec.IPs, kept),
		Apply: func(ctx context.Context) error {
			return kube.RetryLostRaces(func() error { return f.clear(ctx, key) })
		},
	}}
}

// clear makes that change. It reads the import again, since the import's controller goes on writing it.
func (f *Footprint) clear(ctx context.Context, key model.Key) error {
	imp, err := f.cluster.Imports.Get(ctx, key)
	if err != nil {
		return kube.IgnoreGone(err)
	}
	notes := map[string]*string{}
	if f.noted[key] || len(f.withoutOurs(imp)) < len(imp.Spec.IPs) {
		notes = assignee.Note(model.Assigned{})
	}
	maps.Copy(notes, f.hiding(imp))
	return f.cluster.SetImportIPs(ctx, key, imp.ResourceVersion, f.withoutOurs(imp), notes)
}

// hiding returns the annotations to remove from an import along with the derived Services: those that name one, and the routing status.
func (f *Footprint) hiding(object *kube.ServiceImport) map[string]*string {
	imp := source.ConvertImport(object)
	if imp == nil || (!f.derived && !f.noted[imp.Key]) {
		return nil
	}
	annotations := assignee.Hiding(imp)
	if imp.Routing != "" {
		annotations[marks.Routing] = nil
	}
	return annotations
}

func (f *Footprint) withoutOurs(imp *kube.ServiceImport) []string {
	return slices.DeleteFunc(slices.Clone(imp.Spec.IPs), func(text string) bool {
		// Text that is no address gives the zero Addr, which is never ours.
		addr, _ := netip.ParseAddr(text)
		return slices.Contains(f.Addrs[kube.KeyOf(imp)], addr)
	})
}
