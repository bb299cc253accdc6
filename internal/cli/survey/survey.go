// Package survey reads a cluster once with the plugin's own code, so that a command and the plugin cannot disagree.
package survey

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/allocator"
	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Survey is the cluster as the plugin, with the settings found there, sees it.
type Survey struct {
	Installs    install.All
	Settings    *config.Config
	Services    map[model.Key]model.Service // hidden ones too, and slices without an import
	Snapshot    *cache.Snapshot
	Claims      []*ledger.Claim
	Derived     *Derived // nil if it may not be read
	Quotas      []*corev1.ResourceQuota
	Refused     map[model.Key]string // why our controller cannot write some of an import's slices
	Unsupported map[model.Key]string // why the cluster has none of an import's IP families
	Own         OwnAddresses

	Leader       string // of the plugin's replicas
	Only         string // the one namespace that could be read, or ""
	LeasesHidden bool   // the user may not list them, so whether anything leads is not known
	AgentStopped bool   // Lighthouse's
	Exports      *Exports

	LedgerHub    *kube.Client // nil unless the ledger is on a hub that answers
	LedgerUnseen bool         // it is on a hub that is not known, or does not answer
}

// TakeFor is Take for a user who asks about one namespace, and may be allowed to read no other.
func TakeFor(ctx context.Context, s install.Target, namespace string) (*Survey, error) {
	v, err := Take(ctx, s)
	if !apierrors.IsForbidden(err) || namespace == "" {
		return v, err
	}
	s.Only = namespace
	v, err = Take(ctx, s)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; it takes the role view in the namespace %s, with the chart installed", err, namespace)
	}
	return v, err
}

// Take reads the cluster.
func Take(ctx context.Context, s install.Target) (*Survey, error) {
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return nil, err
	}
	v := &Survey{Installs: installs, Settings: installs.Settings(), Only: s.Only}
	v.Exports, err = TakeExports(ctx, s)
	if err != nil {
		return nil, err
	}
	for _, read := range []func(context.Context, install.Target) error{
		v.readClaims, v.readLeader, v.readServices, v.readOwnAddresses, v.readLighthouse,
	} {
		if err := read(ctx, s); err != nil {
			return nil, err
		}
	}
	v.Derived, err = v.readDerived(ctx, s)
	if err != nil {
		return nil, err
	}
	v.Quotas, err = kube.ListIfAllowed[*corev1.ResourceQuota](ctx, s.Cluster.Core("resourcequotas", "").In(s.Only))
	v.Exports.LeaseHidden = v.LeasesHidden
	if unseen := v.Unseen(); err == nil && len(unseen) > 0 {
		s.Warn("you may not read these, so they are not checked: %s", strings.Join(unseen, "; "))
	}
	return v, err
}

// Unseen lists what the user's access has kept out of the survey.
func (v *Survey) Unseen() (unseen []string) {
	if v.Only != "" {
		unseen = append(unseen, "the namespaces other than "+v.Only)
	}
	if v.Only != "" && v.Installs.Serving() == nil {
		unseen = append(unseen, "the plugin's settings, which are taken to be the defaults")
	}
	if v.Only != "" && v.Exports.OnHub == nil {
		unseen = append(unseen, "the hub, with the exports that do not reach this cluster")
	}
	if v.LeasesHidden {
		unseen = append(unseen, "the Leases that show whether the controller and the allocator run")
	}
	return unseen
}

func (v *Survey) readClaims(ctx context.Context, s install.Target) (err error) {
	v.LedgerUnseen = v.Settings.Hub.Kubeconfig != "" && s.Hub == nil
	if v.Installs.Serving() == nil || v.Settings.Hub.Kubeconfig != "" { // else the hub is only the controller's
		v.LedgerHub = s.Hub
	}
	if v.LedgerHub != nil {
		v.Claims, err = ledger.ListClaims(ctx, v.LedgerHub, v.LedgerHub.Namespace)
	} else {
		v.Claims, err = ledger.ListClaims(ctx, s.Cluster, "")
	}
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (v *Survey) readLeader(ctx context.Context, s install.Target) error {
	leases, err := s.Leases(ctx, marks.Lease)
	v.LeasesHidden = apierrors.IsForbidden(err)
	if v.LeasesHidden {
		return nil
	}
	if err == nil {
		v.Leader, err = s.Cluster.LeaderOf(ctx, leases)
	}
	return err
}

func (v *Survey) readServices(ctx context.Context, s install.Target) error {
	all, err := ListImports(ctx, s)
	if err != nil {
		return err
	}
	v.Refused = notReadyFor(imported.ReasonSlicesRefused, all)
	v.Unsupported = notReadyFor(mcs.ServiceImportReasonIPFamilyNotSupported, all)
	store := source.NewStore(logs.Logger{})
	subscription := store.Subscribe(v.Settings.Filter, model.Live)
	if err := store.Load(ctx, s.Cluster.Only(s.Only), all, v.Settings.Filter); err != nil {
		return err
	}
	if len(v.Settings.Pool) > 0 && v.LedgerHub == nil { // a hub's claim does not say that this member has had the address
		store.Claim(ledger.HeldAddrs(v.Claims))
	}
	changes, _ := subscription.Poll()
	v.SetServices(changes.Services)
	return nil
}

// SetServices also builds the snapshot that the plugin would.
func (v *Survey) SetServices(services map[model.Key]model.Service) {
	zone := cache.New(answer.NewZones(v.Settings.Zones).CacheOptions(v.Settings.ClusterID, v.Settings.ClusterNames))
	zone.Apply(model.Live, services, time.Now())
	v.Services, v.Snapshot = services, zone.Load()
}

// ListImports reads every import, and names those that cannot be read whole.
func ListImports(ctx context.Context, s install.Target) ([]*kube.ServiceImport, error) {
	all, err := kube.List[*kube.ServiceImport](ctx, s.Cluster.Imports.Collection().In(s.Only))
	for _, imp := range all {
		if len(imp.Unreadable) > 0 {
			s.Warn("ServiceImport %s: ignoring %s", kube.KeyOf(imp), imp.Unreadable[0])
		}
	}
	return all, err
}

// Responder returns one that answers as the cluster's plugin would.
func (v *Survey) Responder() *answer.Responder {
	return &answer.Responder{Zones: answer.NewZones(v.Settings.Zones), TTL: v.Settings.TTL}
}

// Domain returns a service's name in the first forward zone.
func Domain(settings *config.Config, key model.Key) string {
	return key.Name + "." + key.Namespace + ".svc." + answer.NewZones(settings.Zones).Forward()[0]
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
