package derived

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync/atomic"

	"github.com/clusterset/clusterset/allocator/internal/owner"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// nowhere matches no node and no zone. kube-proxy ignores all hints unless every ready endpoint has one,
// and Cilium takes an endpoint without a node for a local one.
const nowhere = "none.clusterset.invalid"

// sliceCopy is what is kept of a copied slice: enough to tell whether it needs writing.
type sliceCopy struct {
	kube.Ref
	owner    model.Key
	weighted string // the cluster that its Service is for, or ""
	digest   [sha256.Size]byte
	size     int // in endpoints
	leftOut  bool
	madeFrom atomic.Pointer[recipe] // set once this version is known to be what a recipe gives
}

type (
	copyWriter = reconcile.SliceWriter[*discoveryv1.EndpointSlice, sliceCopy]
	wantedCopy = reconcile.Wanted[*discoveryv1.EndpointSlice, sliceCopy]
)

// recipe is all that a copy is made from. A sync makes and compares only the copies whose recipe has changed.
type recipe struct {
	slice                    *model.Slice
	weighted                 string
	ports                    []model.Port // those that the copy has
	leftOut                  bool
	importUID, importVersion string
	traffic                  model.Traffic
}

func (r *recipe) equal(other *recipe) bool {
	sameImport := r.importUID == other.importUID && r.importVersion == other.importVersion && r.traffic == other.traffic
	sameDecision := r.weighted == other.weighted && r.leftOut == other.leftOut && slices.Equal(r.ports, other.ports)
	return r.slice == other.slice && sameImport && sameDecision
}

func recipeFor(slice *model.Slice, imp *model.Import, weighted string, decision traffic.Decision) *recipe {
	r := &recipe{
		slice:         slice,
		weighted:      weighted,
		ports:         decision.Ports(slice),
		importUID:     imp.UID,
		importVersion: imp.Version,
		traffic:       imp.Traffic,
	}
	if decision.LeftOut(slice) {
		r.leftOut = true
		// kube-proxy keeps a UDP flow on its endpoint for as long as that is serving, and a busy flow never ends.
		r.ports = slices.DeleteFunc(slices.Clone(slice.Ports), func(port model.Port) bool { return port.Protocol == "UDP" })
	}
	return r
}

func readCopy(object *discoveryv1.EndpointSlice) *sliceCopy {
	if marks.ImportOf(object).Name == "" {
		return nil
	}
	content, _ := json.Marshal(struct { // API types always encode
		Service, Imported string
		LeftOut           bool
		Owners            []metav1.OwnerReference
		Ports             []discoveryv1.EndpointPort `json:",omitempty"`
		Endpoints         []discoveryv1.Endpoint     `json:",omitempty"`
	}{
		Service:   object.Labels[discoveryv1.LabelServiceName],
		Imported:  object.Labels[mcs.LabelServiceName],
		LeftOut:   kube.IsLeftOut(object),
		Owners:    object.OwnerReferences,
		Ports:     object.Ports,
		Endpoints: object.Endpoints,
	})
	return &sliceCopy{
		Ref:      kube.RefOf(object),
		owner:    marks.ImportOf(object),
		weighted: marks.WeightedOf(object),
		digest:   sha256.Sum256(content),
		size:     len(object.Endpoints),
		leftOut:  kube.IsLeftOut(object),
	}
}

// copyOf returns the slice that puts an imported one behind a derived Service.
func copyOf(from *recipe, imp *model.Import, ports []discoveryv1.EndpointPort, clusterID string) *discoveryv1.EndpointSlice {
	slice := from.slice
	service := marks.ServiceKey(imp.Key, from.weighted)
	object := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace,
			Name:      marks.CopyKey(slice, from.weighted).Name,
			Labels:    map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: marks.Manager},
		},
		AddressType: discoveryv1.AddressType(slice.Family.String()),
		Ports:       ports,
	}
	if from.weighted != "" {
		object.Labels[marks.Weighted] = from.weighted
	}
	own(&object.ObjectMeta, imp)
	for _, endpoint := range slice.Endpoints {
		if !endpoint.Secondary {
			object.Endpoints = append(object.Endpoints, copyEndpoint(endpoint, slice.In(clusterID), imp.Traffic))
		}
	}
	if from.leftOut {
		kube.LeaveOut(object)
	}
	return object
}

func copyEndpoint(endpoint model.Endpoint, local bool, policy model.Traffic) discoveryv1.Endpoint {
	object := discoveryv1.Endpoint{
		Addresses:  []string{endpoint.Addr.String()},
		Conditions: discoveryv1.EndpointConditions{Ready: &endpoint.Ready, Serving: &endpoint.Serving, Terminating: &endpoint.Terminating},
	}
	node := nowhere
	zone := endpoint.Place.Zone()
	if local && endpoint.Place.Node() != "" { // node names repeat across clusters
		node = endpoint.Place.Node()
	}
	if node != nowhere || !local {
		object.NodeName = &node
	}
	if zone != "" {
		object.Zone = &zone
	}
	if policy.PrefersZone() {
		object.Hints = &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: zoneHint(zone)}}}
	}
	if policy.PrefersNode() {
		object.Hints.ForNodes = []discoveryv1.ForNode{{Name: node}}
	}
	return object
}

// zoneHint allows for the API server checking a hint's zone more strictly than an endpoint's.
func zoneHint(zone string) string {
	if len(validation.IsValidLabelValue(zone)) > 0 {
		return nowhere
	}
	return cmp.Or(zone, nowhere)
}

// syncCopies makes the copies behind one of an import's Services show which slices get its traffic. weighted is "" for its own Service.
func (d *deriver) syncCopies(ctx context.Context, imp *owner.Owner, weighted string, ports []port) error {
	existing := d.copiesBehind(imp.Key, weighted)
	bySource := make(map[*model.Slice]*sliceCopy, len(existing))
	for _, c := range existing {
		known := c.madeFrom.Load()
		if known != nil {
			bySource[known.slice] = c
		}
	}
	decision := traffic.Decide(imp.Service, d.ClusterID)
	if weighted != "" {
		decision = decision.For(weighted)
	}
	index := indexPorts(ports)
	wanted := make([]wantedCopy, 0, len(imp.Service.Slices))
	for _, slice := range imp.Service.Slices {
		current := recipeFor(slice, imp.Import, weighted, decision)
		c := bySource[slice]
		if c != nil && c.madeFrom.Load().equal(current) {
			wanted = append(wanted, wantedCopy{Key: c.Key})
			continue
		}
		targets := index.targets(current.ports)
		// One that is left out has a copy even without ports, so that its return needs no room in a quota.
		if len(targets) > 0 || (current.leftOut && len(index.targets(slice.Ports)) > 0) {
			wanted = append(wanted, d.wantCopy(imp.Import, current, targets))
		}
	}
	return d.writer.Apply(ctx, wanted, existing)
}

func (d *deriver) wantCopy(imp *model.Import, from *recipe, ports []discoveryv1.EndpointPort) wantedCopy {
	remember := func(c *sliceCopy) { c.madeFrom.Store(from) }
	build := func(existing *sliceCopy) (*discoveryv1.EndpointSlice, error) {
		object := copyOf(from, imp, ports, d.ClusterID)
		if existing != nil && existing.digest == readCopy(object).digest {
			remember(existing)
			return nil, reconcile.ErrUpToDate
		}
		return object, nil
	}
	urgent := func(existing *sliceCopy) bool {
		return existing.leftOut != from.leftOut || existing.size > len(from.slice.Endpoints)
	}
	return wantedCopy{Key: marks.CopyKey(from.slice, from.weighted), Build: build, Urgent: urgent, Written: remember}
}
