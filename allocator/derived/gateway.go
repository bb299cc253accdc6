package derived

import (
	"context"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/owner"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// quietFor is how long gateways are not shown the Services after something has spoken against it. That outlasts a rollout.
const quietFor = 10 * time.Minute

// gateways decides when an import gets the annotation by which Cilium's gateway finds its Service.
//
// An earlier release takes that annotation for another controller's, and would withdraw the import's address.
// Its admission policy refuses the annotation, and an address must not wait for that.
type gateways struct {
	earlierRelease func() time.Time // when a replica of one last held the Lease

	mu      sync.Mutex
	refused time.Time
}

// missing returns the annotation if the import should be given it now, and else an empty map.
func (g *gateways) missing(imp *model.Import, service string) map[string]*string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if imp.Derived.ShownAs == service || imp.Foreign || time.Since(g.refused) < quietFor || time.Since(g.earlierRelease()) < quietFor {
		return map[string]*string{}
	}
	return map[string]*string{marks.GatewayService: &service}
}

// annotate writes an import's addresses and annotations, with the gateways' one if that is missing and allowed.
func (d *deriver) annotate(ctx context.Context, imp *owner.Owner, addrs []netip.Addr, notes map[string]*string, restored bool) error {
	all := d.gateways.missing(imp.Import, d.serviceName(imp.Key, ""))
	if len(all) == 0 {
		return d.Imports.Write(ctx, imp, addrs, notes, restored)
	}
	maps.Copy(all, notes)
	refusal := d.Imports.Write(ctx, imp, addrs, all, restored)
	if !kube.AgainstPolicy(refusal) {
		return refusal
	}
	if err := d.Imports.Write(ctx, imp, addrs, notes, restored); err != nil {
		return err
	}
	d.Log.Warningf("Imports lack the annotation %s, which only Cilium's gateway needs; upgrade the chart: %v", marks.GatewayService, refusal)
	d.gateways.mu.Lock()
	defer d.gateways.mu.Unlock()
	d.gateways.refused = time.Now()
	return nil
}
