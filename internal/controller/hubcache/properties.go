package hubcache

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
)

// propertiesEvery is how often the ClusterProperty objects are listed. They hardly ever change, and most clusters lack their CRD.
const propertiesEvery = 15 * time.Second

// OwnProperties is this cluster's properties: its ClusterProperty objects, and those that the operator has given as flags.
type OwnProperties struct {
	Changed run.Hooks

	given map[string]string
	tried atomic.Bool
	known atomic.Pointer[map[string]string]
}

// Run keeps the properties current until ctx ends.
func (p *OwnProperties) Run(ctx context.Context, cluster *kube.Client, log logs.Logger) {
	unreadable := log.Trouble("Cannot list the ClusterProperty objects")
	unusable := log.Trouble("Ignoring a ClusterProperty")
	for ok := true; ok; ok = run.Sleep(ctx, propertiesEvery) {
		found, err := cluster.ListProperties(ctx)
		if ctx.Err() != nil {
			return
		}
		unreadable(kube.Cause(err))
		if err == nil || (apierrors.IsForbidden(err) && p.known.Load() == nil) {
			unusable(p.set(found))
		}
		p.tried.Store(true)
	}
}

// set combines the listed properties with the flags. A flag wins a conflict, and is kept first if there are too many properties.
func (p *OwnProperties) set(found map[string]string) error {
	usable, skipped := hub.UsableProperties(found)
	all := maps.Collect(maps.All(p.given))
	for _, key := range slices.Sorted(maps.Keys(usable)) {
		if all[key] == "" && len(all) < model.MaxProperties {
			all[key] = usable[key]
		} else if all[key] == "" {
			skipped = cmp.Or(skipped, fmt.Errorf("%s is past the limit of %d properties", key, model.MaxProperties))
		}
	}
	before := p.known.Swap(&all)
	if before == nil || !maps.Equal(*before, all) {
		p.Changed.Notify()
	}
	return skipped
}

// Err returns kube.ErrNotSynced until Run has tried once to list the objects.
func (p *OwnProperties) Err() error {
	if !p.tried.Load() {
		return kube.ErrNotSynced
	}
	return nil
}

// get reports false until the objects have been listed.
func (p *OwnProperties) get() (map[string]string, bool) {
	known := p.known.Load()
	return ptr.Deref(known, nil), known != nil
}

// PropertiesOf returns a member's properties, and reports false if they are not known at the moment.
func (c *Cache) PropertiesOf(member string) (map[string]string, bool) {
	own, known := c.Own.get()
	if member == c.ClusterID && known {
		return own, true
	}
	lease := c.LeaseOf(member)
	if lease == nil {
		return nil, false
	}
	return lease.Properties, true
}

// OwnProperties is PropertiesOf for this member.
func (c *Cache) OwnProperties() (map[string]string, bool) { return c.PropertiesOf(c.ClusterID) }
