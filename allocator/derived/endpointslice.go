package derived

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/owner"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// nowhere is a hint that matches no node and no zone. kube-proxy ignores all hints unless every ready endpoint has one.
const nowhere = "none.clusterset.invalid"

// sliceCopy is what is kept of a copied slice: enough to tell whether it needs writing.
type sliceCopy struct {
	key, owner   model.Key
	uid, version string
	digest       [sha256.Size]byte

	rightFor atomic.Pointer[recipe] // set once this version is known to be what a recipe gives
}

// recipe is all that a copy is made from. A sync makes and compares only the copies whose recipe has changed.
type recipe struct {
	slice                    *model.Slice
	routed                   []model.Port // those of its ports that get traffic
	importUID, importVersion string
	traffic                  model.Traffic
}

func (r *recipe) equal(other *recipe) bool {
	return r.slice == other.slice && r.importUID == other.importUID && r.importVersion == other.importVersion &&
		r.traffic == other.traffic && slices.Equal(r.routed, other.routed)
}

func readCopy(object *discoveryv1.EndpointSlice) *sliceCopy {
	content, _ := json.Marshal(struct { // API types always encode
		Service, Imported string
		Owners            []metav1.OwnerReference
		Ports             []discoveryv1.EndpointPort `json:",omitempty"`
		Endpoints         []discoveryv1.Endpoint     `json:",omitempty"`
	}{
		Service:   object.Labels[discoveryv1.LabelServiceName],
		Imported:  object.Labels[mcs.LabelServiceName],
		Owners:    object.OwnerReferences,
		Ports:     object.Ports,
		Endpoints: object.Endpoints,
	})
	return &sliceCopy{
		key:     kube.KeyOf(object),
		owner:   marks.ImportOf(object),
		uid:     string(object.UID),
		version: object.ResourceVersion,
		digest:  sha256.Sum256(content),
	}
}

// copyOf returns the slice that puts an imported one behind the derived Service.
func copyOf(slice *model.Slice, imp *model.Import, ports []discoveryv1.EndpointPort, clusterID string) *discoveryv1.EndpointSlice {
	service := marks.DerivedKey(imp.Key)
	sum := sha256.Sum256([]byte(slice.Family.String() + slice.Name)) // addressType cannot be updated
	object := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: fmt.Sprintf("%s-%x", service.Name, sum[:6]),
			Labels: map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: marks.Manager},
		},
		AddressType: discoveryv1.AddressType(slice.Family.String()),
		Ports:       ports,
	}
	own(&object.ObjectMeta, imp)
	for _, endpoint := range slice.Endpoints {
		if !endpoint.Secondary {
			object.Endpoints = append(object.Endpoints, copyEndpoint(endpoint, slice.In(clusterID), imp.Traffic))
		}
	}
	return object
}

func copyEndpoint(endpoint model.Endpoint, local bool, traffic model.Traffic) discoveryv1.Endpoint {
	object := discoveryv1.Endpoint{
		Addresses:  []string{endpoint.Addr.String()},
		Conditions: discoveryv1.EndpointConditions{Ready: &endpoint.Ready, Serving: &endpoint.Serving, Terminating: &endpoint.Terminating},
	}
	node := nowhere
	zone := endpoint.Place.Zone()
	if local && endpoint.Place.Node() != "" { // node names repeat across clusters
		node = endpoint.Place.Node()
		object.NodeName = &node
	}
	if zone != "" {
		object.Zone = &zone
	}
	if traffic.PrefersZone() {
		object.Hints = &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: zoneHint(zone)}}}
	}
	if traffic.PrefersNode() {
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

// syncCopies writes the copies that differ from what they should be, then deletes those of slices that are gone.
// It does a batch at a time, so that a service of very many slices leaves other imports their turns.
func (d *deriver) syncCopies(ctx context.Context, imp *owner.Owner, ports []port) error {
	existing := d.copies.ByIndex(copiesByImport, imp.Key.String())
	checked := make(map[*model.Slice]*sliceCopy, len(existing))
	for _, c := range existing {
		known := c.rightFor.Load()
		if known != nil {
			checked[known.slice] = c
		}
	}
	var problems []error
	kept := make(sets.Set[string], len(existing))
	failover := imp.Service.Failover(d.ClusterID)
	index := indexPorts(ports)
	writes := 0
	for _, slice := range fromAnywhere(imp.Service.Slices) {
		current := &recipe{slice, failover.Ports(slice), imp.Import.UID, imp.Import.Version, imp.Import.Traffic}
		c := checked[slice]
		if c != nil && c.rightFor.Load().equal(current) {
			kept.Insert(c.key.Name)
			continue
		}
		targets := index.targets(current.routed)
		if len(targets) == 0 {
			continue
		}
		if writes == reconcile.BatchSize || ctx.Err() != nil {
			problems = append(problems, d.deleteCopies(ctx, orphans(existing, imp.Service.Slices)))
			return errors.Join(append(problems, cmp.Or(ctx.Err(), reconcile.ErrMore))...)
		}
		wanted := copyOf(slice, imp.Import, targets, d.ClusterID)
		kept.Insert(wanted.Name)
		wrote, err := d.writeCopy(ctx, wanted, current)
		problems = append(problems, err)
		if wrote {
			writes++
		}
	}
	surplus := slices.DeleteFunc(existing, func(c *sliceCopy) bool { return kept.Has(c.key.Name) })
	return errors.Join(append(problems, d.deleteCopies(ctx, surplus))...)
}

// fromAnywhere rotates the slices, so that under churn the same ones do not fill every batch.
func fromAnywhere(all []*model.Slice) []*model.Slice {
	if len(all) <= reconcile.BatchSize {
		return all
	}
	first := rand.IntN(len(all)) //nolint:gosec // no secret
	return slices.Concat(all[first:], all[:first])
}

// orphans returns the copies that are known to be of slices that are gone. They need not wait for the last batch.
func orphans(copies []*sliceCopy, all []*model.Slice) []*sliceCopy {
	return slices.DeleteFunc(slices.Clone(copies), func(c *sliceCopy) bool {
		known := c.rightFor.Load()
		if known == nil {
			return true
		}
		_, remains := slices.BinarySearchFunc(all, known.slice, func(a, b *model.Slice) int { return a.Compare(b.Key) })
		return remains
	})
}

func (d *deriver) writeCopy(ctx context.Context, wanted *discoveryv1.EndpointSlice, from *recipe) (wrote bool, err error) {
	api := d.cluster.DiscoveryV1().EndpointSlices(wanted.Namespace)
	key := kube.KeyOf(wanted)
	existing := d.copies.Get(key)
	switch {
	case existing == nil:
		wanted, err = api.Create(ctx, wanted, metav1.CreateOptions{})
	case existing.digest != readCopy(wanted).digest:
		wanted.ResourceVersion = existing.version
		wanted, err = api.Update(ctx, wanted, metav1.UpdateOptions{})
	default:
		existing.rightFor.Store(from)
		return false, nil
	}
	if err != nil {
		return false, mode.ExplainExisting(ctx, d.copies, "EndpointSlice", key, err)
	}
	err = d.copies.Await(ctx, key, func(now *sliceCopy) bool { return now != nil && !kube.Newer(wanted.ResourceVersion, now.version) })
	written := d.copies.Get(key)
	if written != nil && written.version == wanted.ResourceVersion {
		written.rightFor.Store(from)
	}
	return true, err
}

func (d *deriver) deleteCopies(ctx context.Context, copies []*sliceCopy) error {
	for i, c := range copies {
		if i == reconcile.BatchSize {
			return reconcile.ErrMore
		}
		err := d.cluster.DiscoveryV1().EndpointSlices(c.key.Namespace).Delete(ctx, c.key.Name, kube.IfUnchanged(c.uid, c.version))
		if err != nil && !kube.Gone(err) {
			return err
		}
		if err := d.copies.Await(ctx, c.key, func(now *sliceCopy) bool { return now != c }); err != nil {
			return err
		}
	}
	return nil
}
