package changeover

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/owner"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	checkEvery   = 250 * time.Millisecond // for a new term
	sweepAgainIn = 2 * time.Second
	longestPause = 5 * time.Minute
)

// Sweeper deletes the objects of an earlier mode, as far as the account still may. `kubectl clusterset prune` does the rest.
type Sweeper struct {
	*Mode
	Cluster *kube.Client
	Derives bool // this mode has derived Services of its own
}

// Run sweeps once in each term of leadership. It tries again, less and less often, while some object is still in use.
func (s Sweeper) Run(ctx context.Context, leadership reconcile.Leadership) {
	var swept context.Context
	pause := sweepAgainIn
	for run.Sleep(ctx, checkEvery) {
		term, _ := leadership.Term()
		if term == nil || term == swept || s.env.Imports.Err() != nil || s.Blocked() != nil {
			continue
		}
		if errors.Join(s.sweepServices(ctx), s.sweepClaims(ctx)) == nil {
			swept = term
			pause = sweepAgainIn
			continue
		}
		run.Sleep(ctx, pause)
		pause = min(2*pause, longestPause)
	}
}

// concerns passes over an import, which may be nil, that another install with other filters could be looking after.
func (s Sweeper) concerns(imp *owner.Owner) bool {
	if imp == nil {
		return !s.env.OptIn && s.env.Filter.AdmitsAll()
	}
	return !imp.Service.Hidden && imp.Policy != owner.RestoreOnly
}

// settled takes a deletion that is not allowed for one that needs no other try.
func settled(err error) error {
	if kube.Gone(err) || kube.Denied(err) {
		return nil
	}
	return err
}

func (s Sweeper) sweepServices(ctx context.Context) (left error) {
	if s.Derives {
		return nil
	}
	services, servicesErr := kube.ListIfAllowed[*corev1.Service](ctx, s.Cluster.Core("services", marks.Derived))
	if len(services) == 0 {
		return servicesErr
	}
	for _, service := range services {
		if err := s.restoreNote(ctx, service); err != nil {
			return err
		}
	}
	copies, err := kube.ListIfAllowed[*discoveryv1.EndpointSlice](ctx, s.Cluster.Slices(marks.Copied))
	if err != nil {
		return err
	}
	for _, slice := range copies {
		api := s.Cluster.DiscoveryV1().EndpointSlices(slice.Namespace)
		left = cmp.Or(s.deleteDerived(ctx, slice, api.Delete), left)
	}
	if left != nil { // the Services go last, as they are what a later sweep looks for
		return left
	}
	for _, service := range services {
		if marks.IsDerived(service) {
			left = cmp.Or(s.deleteDerived(ctx, service, s.Cluster.CoreV1().Services(service.Namespace).Delete), left)
		}
	}
	return left
}

// restoreNote marks the ClusterIPs that an import still has, if another controller has erased our annotations.
func (s Sweeper) restoreNote(ctx context.Context, service *corev1.Service) error {
	imp := s.env.Imports.Cached(marks.ImportOf(service))
	if imp == nil || !s.concerns(imp) || !marks.IsDerived(service) || imp.Import.Derived.Service != "" {
		return nil
	}
	ours := slices.DeleteFunc(kube.ClusterIPs(service), func(addr netip.Addr) bool { return !slices.Contains(imp.Addrs, addr) })
	if len(ours) == 0 {
		return nil
	}
	return s.env.Imports.Write(ctx, imp, imp.Addrs, owner.DerivedNote(service.Name, ours), false)
}

func (s Sweeper) deleteDerived(
	ctx context.Context,
	object metav1.Object,
	remove func(context.Context, string, metav1.DeleteOptions) error,
) error {
	imp := s.env.Imports.Cached(marks.ImportOf(object))
	switch {
	case !s.concerns(imp) || (imp != nil && imp.Import.Allocate == model.Refused && imp.Import.Derived.Service != ""):
		return nil
	case imp != nil && len(imp.Import.Derived.Addrs) > 0 && len(imp.Import.Assigned().Addrs) > 0:
		return kube.ErrOutdated
	}
	return settled(remove(ctx, object.GetName(), kube.IfUnchanged(string(object.GetUID()), object.GetResourceVersion())))
}

func (s Sweeper) sweepClaims(ctx context.Context) (left error) {
	if s.name == model.ModePool {
		return nil
	}
	objects, err := kube.ListIfAllowed[*networkingv1.IPAddress](ctx, s.Cluster.IPAddresses(ledger.OurClaims+",!"+marks.Hub))
	for _, object := range objects {
		claim := ledger.ReadClaim(object, "")
		if !claim.Foreign {
			left = cmp.Or(s.deleteClaim(ctx, claim), left)
		}
	}
	return cmp.Or(err, left)
}

// deleteClaim first gives the import its note if it has none, since the claim is then all that says whose the address is.
func (s Sweeper) deleteClaim(ctx context.Context, claim *ledger.Claim) error {
	imp := s.env.Imports.Cached(claim.Owner)
	if !s.concerns(imp) {
		return nil
	}
	if imp != nil && imp.Policy == owner.Assign && !claim.Preset && slices.Contains(imp.Addrs, claim.Addr) {
		note := imp.Import.Assigned()
		switch {
		case !slices.Contains(note.Addrs, claim.Addr):
			note = model.Assigned{Mode: model.ModePool, Addrs: append([]netip.Addr{claim.Addr}, note.Addrs...)}
			return cmp.Or(s.env.Imports.Write(ctx, imp, imp.Addrs, owner.Note(note), false), kube.ErrOutdated)
		case note.Mode == model.ModePool:
			return kube.ErrOutdated
		}
	}
	return settled(s.Cluster.NetworkingV1().IPAddresses().Delete(ctx, claim.Addr.String(), kube.IfUnchanged(claim.UID, claim.Version)))
}
