package survey

import (
	"context"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/allocator"
	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"
)

// Plugin is the plugin's settings in a cluster, and the imports as the plugin sees them with those settings.
type Plugin struct {
	Installs install.All
	Settings *config.Config
	// Objects has each import as the API server stores it.
	Objects map[model.Key]*kube.ServiceImport
	// Services also has the imports that the Corefile's filters hide, and the slices that have no import.
	Services map[model.Key]model.Service
	Snapshot *cache.Snapshot
}

func (p *Plugin) readImports(ctx context.Context, s install.Target, claims Ledger, state clusterstate.State) error {
	all, err := ListImports(ctx, s)
	if err != nil {
		return err
	}
	p.Objects = map[model.Key]*kube.ServiceImport{}
	for _, object := range all {
		p.Objects[kube.KeyOf(object)] = object
	}
	store := source.NewStore(logs.Logger{})
	subscription := store.Subscribe(p.Settings.Filter, model.Live)
	if err := store.Load(ctx, s.Cluster.Only(s.Only), all, p.Settings.Filter); err != nil {
		return err
	}
	store.SetClusterState(&state)
	// The plugin answers from a claim while spec.ips is wiped. A claim on a hub does not count, as it may be for another member.
	if len(p.Settings.Pool) > 0 && claims.Hub == nil {
		store.Claim(ledger.HeldAddrs(claims.Claims))
	}
	changes, _ := subscription.Poll()
	p.Services = changes.Services
	return nil
}

// ListImports reads every import, and warns of each that has a part which cannot be read.
func ListImports(ctx context.Context, s install.Target) ([]*kube.ServiceImport, error) {
	all, err := kube.List[*kube.ServiceImport](ctx, s.Cluster.Imports.Collection().In(s.Only))
	for _, imp := range all {
		if len(imp.Unreadable) > 0 {
			s.Warn("ServiceImport %s: ignoring %s", kube.KeyOf(imp), imp.Unreadable[0])
		}
	}
	return all, err
}

// Imports returns the services that have an import, in order of namespace and name.
func (p *Plugin) Imports() (services []model.Service) {
	for _, key := range slices.SortedFunc(maps.Keys(p.Services), model.Key.Compare) {
		if p.Services[key].Import != nil {
			services = append(services, p.Services[key])
		}
	}
	return services
}

// AwaitsAddress reports whether an allocator with these settings owes the service an address.
func (p *Plugin) AwaitsAddress(service model.Service) bool {
	return allocator.Options{OptIn: p.Settings.OptIn}.Waiting(service)
}

// Responder returns a responder that answers as the cluster's plugin would.
func (p *Plugin) Responder() *answer.Responder {
	return &answer.Responder{Zones: answer.NewZones(p.Settings.Zones), TTL: p.Settings.TTL}
}

// Zone returns the plugin's first forward zone.
func (p *Plugin) Zone() string { return answer.NewZones(p.Settings.Zones).Forward()[0] }

// Domain returns a service's DNS name in the first forward zone.
func Domain(settings *config.Config, key model.Key) string {
	return key.Name + "." + key.Namespace + ".svc." + answer.NewZones(settings.Zones).Forward()[0]
}
