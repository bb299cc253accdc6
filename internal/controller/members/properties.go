package members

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
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
)

// propertiesEvery is how often the ClusterProperty objects are listed. They hardly ever change, and most clusters lack their CRD.
const propertiesEvery = 15 * time.Second

// OwnProperties is the cluster's ClusterProperty objects, and those that the operator has given.
type OwnProperties struct {
	given   map[string]string
	changed func()
	tried   atomic.Bool
	known   atomic.Pointer[map[string]string]
}

// NewOwnProperties returns one that knows none until it is run.
func NewOwnProperties(given map[string]string, changed func()) *OwnProperties {
	return &OwnProperties{given: given, changed: changed}
}

// Run keeps them current until ctx ends.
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

// set lets the given ones win, also where there are too many.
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
		p.changed()
	}
	return skipped
}

// Err returns kube.ErrNotSynced until there has been a try to read them.
func (p *OwnProperties) Err() error {
	if !p.tried.Load() {
		return kube.ErrNotSynced
	}
	return nil
}

// get reports false while they have not been read.
func (p *OwnProperties) get() (map[string]string, bool) {
	known := p.known.Load()
	return ptr.Deref(known, nil), known != nil
}

// PropertiesOf returns a member's, and reports false if they are not known at the moment.
func (c *HubCache) PropertiesOf(member string) (map[string]string, bool) {
	own, known := c.Own.get()
	if member == c.self && known {
		return own, true
	}
	lease := c.LeaseOf(member)
	if lease == nil {
		return nil, false
	}
	return lease.Properties, true
}

// OwnProperties is PropertiesOf for this member.
func (c *HubCache) OwnProperties() (map[string]string, bool) { return c.PropertiesOf(c.self) }

// Unmatched reports whether it is known that no member is in a tier or, for one without a value, has its key.
func (c *HubCache) Unmatched(tier model.Tier) bool {
	matches := func(member string) bool {
		properties, _ := c.PropertiesOf(member)
		value := properties[tier.Key]
		if tier.Key == model.ClusterProperty {
			value = member
		}
		return value != "" && (tier.Value == "" || value == tier.Value)
	}
	for member, standing := range c.Roster.Standings() {
		_, known := c.PropertiesOf(member)
		if matches(member) || (!known && !standing.Silent) {
			return false
		}
	}
	return true
}

// Lookup returns the clusters' values for the keys that some tiers name. It keeps the earlier ones of a member whose own are not known.
func (c *HubCache) Lookup(tiers []model.Tier, clusters []string, earlier model.Properties) model.Properties {
	found := model.Properties{}
	for _, tier := range tiers {
		if tier.Key == model.ClusterProperty {
			continue
		}
		values := map[string]string{}
		for _, cluster := range clusters {
			properties, known := c.PropertiesOf(cluster)
			if !known {
				properties = map[string]string{tier.Key: earlier[tier.Key][cluster]}
			}
			if properties[tier.Key] != "" {
				values[cluster] = properties[tier.Key]
			}
		}
		previous, lookedUp := earlier[tier.Key]
		lacked := lookedUp && previous == nil && c.Err() != nil // and an outage changes nothing
		if len(values) == 0 && (lacked || c.Unmatched(model.Tier{Key: tier.Key})) {
			values = nil
		}
		found[tier.Key] = values
	}
	return found
}

// SteeringFaults describes what has no effect among the annotations that order a service's clusters.
func (c *HubCache) SteeringFaults(annotations map[string]string) (faults []string) {
	tiers, _ := model.ParseTiers(annotations[marks.Prefer])
	relevant := map[string]string{marks.Prefer: annotations[marks.Prefer], marks.Properties: c.Lookup(tiers, nil, nil).String()}
	if minReady, isSet := annotations[marks.MinReady]; isSet {
		relevant[marks.MinReady] = minReady
	}
	var imp model.Import
	for _, bad := range source.ReadSteering(&imp, relevant) {
		faults = append(faults, bad.String())
	}
	for _, tier := range imp.Traffic.Tiers() {
		if c.Unmatched(tier) {
			faults = append(faults, fmt.Sprintf("the tier %s in %s, as no member is in it", tier, marks.Prefer))
		}
	}
	return faults
}
