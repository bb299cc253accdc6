package changeover

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/footprint"
	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// checkEvery is how often the sweeper looks for a new term of leadership.
	checkEvery   = 250 * time.Millisecond
	sweepAgainIn = 2 * time.Second
	longestPause = 5 * time.Minute
)

// Sweeper deletes the objects of an earlier mode, as far as the account still may. `kubectl clusterset prune` does the rest.
type Sweeper struct {
	*Mode
	Cluster *kube.Client
	// Derives is true if the present mode has derived Services, which are then not swept.
	Derives bool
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

// concerns reports whether the objects of an import, which may be nil, are this install's to sweep.
// They are not if another install, with other filters, could be looking after them.
func (s Sweeper) concerns(imp *assignee.Assignee) bool {
	if imp == nil {
		return !s.env.OptIn && s.env.Filter.AdmitsAll()
	}
	return !imp.Service.Hidden && imp.Policy != assignee.RestoreOnly
}

// settled returns nil for an error that no retry would mend: the object is gone, or the account may not touch it.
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
	made := footprint.New(s.Cluster)
	err := made.ReadDerived(ctx)
	if err != nil && !kube.Denied(err) {
		return err
	}
	for _, service := range made.Services {
		if err := s.restoreNote(ctx, service); err != nil {
			return err
		}
	}
	for _, slice := range made.Copies {
		left = cmp.Or(s.deleteDerived(ctx, s.Cluster.Slices(""), slice), left)
	}
	for _, service := range made.Services {
		left = cmp.Or(s.deleteDerived(ctx, s.Cluster.Core("services", ""), service), left)
	}
	for _, imp := range s.env.Imports.List() {
		// A status that names a Service stays for as long as that Service may carry traffic.
		if imp.Import.Routing != "" && routing.Parse(imp.Import.Routing).Service == "" && s.concerns(imp) {
			left = cmp.Or(settled(s.env.Imports.Write(ctx, imp, imp.Addrs, map[string]*string{marks.Routing: nil}, false)), left)
		}
	}
	return left
}

// restoreNote notes on an import which of its addresses are a Service's, if another controller has erased our annotations.
// Without the note, the new mode would take them for somebody else's and keep them.
func (s Sweeper) restoreNote(ctx context.Context, service *corev1.Service) error {
	imp := s.env.Imports.Cached(marks.ImportOf(service))
	if imp == nil || !s.concerns(imp) || imp.Import.Derived.Service != "" {
		return nil
	}
	ours := slices.DeleteFunc(kube.ClusterIPs(service), func(addr netip.Addr) bool { return !slices.Contains(imp.Addrs, addr) })
	if len(ours) == 0 {
		return nil
	}
	return s.env.Imports.Write(ctx, imp, imp.Addrs, assignee.DerivedNote(service.Name, ours), false)
}

func (s Sweeper) deleteDerived(ctx context.Context, from kube.Collection, object metav1.Object) error {
	imp := s.env.Imports.Cached(marks.ImportOf(object))
	switch {
	case !s.concerns(imp) || (imp != nil && imp.Import.Allocate == model.Refused && imp.Import.Derived.Service != ""):
		return nil
	case imp != nil && len(imp.Import.Derived.Addrs) > 0 && len(imp.Import.Assigned().Addrs) > 0:
		return kube.ErrOutdated
	}
	if err := s.env.Imports.HideServices(ctx, imp); settled(err) != nil {
		return err
	}
	return settled(from.Delete(ctx, kube.RefOf(object)))
}

func (s Sweeper) sweepClaims(ctx context.Context) (left error) {
	if s.name == model.ModePool {
		return nil
	}
	claims, err := ledger.ListClaims(ctx, s.Cluster, "")
	for _, claim := range claims {
		left = cmp.Or(s.deleteClaim(ctx, claim), left)
	}
	return cmp.Or(settled(err), left)
}

// deleteClaim deletes a claim once the new mode has taken its address over. If the import has no note it is first given one,
// since only the claim then shows that the address is ours.
func (s Sweeper) deleteClaim(ctx context.Context, claim *ledger.Claim) error {
	imp := s.env.Imports.Cached(claim.Owner)
	if !s.concerns(imp) {
		return nil
	}
	if imp != nil && imp.Policy == assignee.Assign && !claim.Preset && slices.Contains(imp.Addrs, claim.Addr) {
		note := imp.Import.Assigned()
		switch {
		case !slices.Contains(note.Addrs, claim.Addr):
			note = model.Assigned{Mode: model.ModePool, Addrs: append([]netip.Addr{claim.Addr}, note.Addrs...)}
			return cmp.Or(s.env.Imports.Write(ctx, imp, imp.Addrs, assignee.Note(note), false), kube.ErrOutdated)
		case note.Mode == model.ModePool:
			return kube.ErrOutdated
		}
	}
	return settled(s.Cluster.IPAddresses("").Delete(ctx, claim.Ref()))
}
