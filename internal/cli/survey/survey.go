// Package survey reads a cluster once with the plugin's own code, so that a command and the plugin cannot disagree.
package survey

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator"
	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Survey is the cluster as the plugin, with the settings found there, sees it.
type Survey struct {
	Installs install.All
	Settings *config.Config
	Services map[model.Key]model.Service // hidden ones too, and slices without an import
	Snapshot *cache.Snapshot
	Claims   []*ledger.Claim
	Leader   string

	Exports *Exports

	LedgerHub    *kube.Client // nil unless the ledger is on a hub that answers
	LedgerUnseen bool         // it is on a hub that is not known, or does not answer

	routed map[model.Key][]netip.Addr // nil without `route`, or if that could not be read
}

// Take reads the cluster.
func Take(ctx context.Context, s install.Target) (*Survey, error) {
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return nil, err
	}
	v := &Survey{Installs: installs, Settings: installs.Settings()}
	v.LedgerUnseen = v.Settings.Hub.Kubeconfig != "" && s.Hub == nil
	if installs.Serving() == nil || v.Settings.Hub.Kubeconfig != "" { // else the hub is only the controller's
		v.LedgerHub = s.Hub
	}
	v.Exports, err = TakeExports(ctx, s)
	if err != nil {
		return nil, err
	}
	if v.LedgerHub != nil {
		v.Claims, err = ledger.ListClaims(ctx, v.LedgerHub, v.LedgerHub.Namespace)
	} else {
		v.Claims, err = ledger.ListClaims(ctx, s.Cluster, "")
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	v.Leader, err = AllocatorLeader(ctx, s.Cluster)
	if err != nil {
		return nil, err
	}
	if v.Settings.Route {
		if err := v.readRoutes(ctx, s); err != nil {
			return nil, err
		}
	}
	imports, err := ListImports(ctx, s)
	if err != nil {
		return nil, err
	}
	store := source.NewStore(logs.Logger{})
	subscription := store.Subscribe(v.Settings.Filter, model.Live)
	if err := store.Load(ctx, s.Cluster, imports, v.Settings.Filter.NamespaceLabels != nil); err != nil {
		return nil, err
	}
	if len(v.Settings.Pool) > 0 && v.LedgerHub == nil { // a hub's claim does not say that this member has had the address
		store.Claim(ledger.HeldAddrs(v.Claims))
	}
	changes, _ := subscription.Poll()
	zone := cache.New(answer.NewZones(v.Settings.Zones).CacheOptions(v.Settings.ClusterID, v.Settings.ClusterNames))
	zone.Apply(model.Live, changes.Services, time.Now())
	v.Services, v.Snapshot = changes.Services, zone.Load()
	return v, nil
}

// ListImports reads every import, and names those that cannot be read whole.
func ListImports(ctx context.Context, s install.Target) ([]*kube.ServiceImport, error) {
	imports, err := kube.List[*kube.ServiceImport](ctx, s.Cluster.Imports.Collection())
	NameUnreadable(s, imports)
	return imports, err
}

// NameUnreadable warns of each import that has a part which cannot be read.
func NameUnreadable(s install.Target, imports []*kube.ServiceImport) {
	for _, imp := range imports {
		if len(imp.Unreadable) > 0 {
			s.Warn("ServiceImport %s: ignoring %s", kube.KeyOf(imp), imp.Unreadable[0])
		}
	}
}

// Responder returns one that answers as the cluster's plugin would.
func (v *Survey) Responder() *answer.Responder {
	return &answer.Responder{Zones: answer.NewZones(v.Settings.Zones), TTL: v.Settings.TTL}
}

// Domain returns a service's name in the first zone.
func (v *Survey) Domain(key model.Key) string {
	return key.Name + "." + key.Namespace + ".svc." + v.Zone()
}

// Zone returns the first forward zone.
func (v *Survey) Zone() string { return answer.NewZones(v.Settings.Zones).Forward()[0] }

// Waiting reports whether an allocator with the cluster's settings owes the service an address.
func (v *Survey) Waiting(service model.Service) bool {
	return allocator.Options{OptIn: v.Settings.OptIn}.Waiting(service)
}

// Imports returns the services that have an import, in order.
func (v *Survey) Imports() (services []model.Service) {
	for _, key := range slices.SortedFunc(maps.Keys(v.Services), model.Key.Compare) {
		service := v.Services[key]
		if service.Import != nil {
			services = append(services, service)
		}
	}
	return services
}

// ClaimOn returns the claim on an address, or nil.
func (v *Survey) ClaimOn(addr netip.Addr) *ledger.Claim {
	i, found := slices.BinarySearchFunc(v.Claims, addr, func(claim *ledger.Claim, addr netip.Addr) int { return claim.Addr.Compare(addr) })
	if found {
		return v.Claims[i]
	}
	return nil
}

func (v *Survey) assigns(service model.Service) bool {
	return allocator.Options{OptIn: v.Settings.OptIn}.Assigns(service)
}
