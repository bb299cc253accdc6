package members

import (
	"cmp"
	"sync"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
)

// Namespaces is the cluster's own.
type Namespaces interface {
	// Listed reports whether they are known.
	Listed() bool
	// Selected lists those that it imports into.
	Selected() []string
	IsSelected(namespace string) bool
	// Importer describes one, and reports whether the cluster's properties are known.
	Importer(namespace string) (_ traffic.Importer, propertiesKnown bool)
}

// intake stands between the watch of the hub's objects and their cache. The cache holds only those that this cluster has a use for,
// and only as much of each member's as the limit allows. Of any other there is a stub, by which a review fetches it when that changes.
type intake struct {
	cache      *HubCache
	namespaces Namespaces
	limit      int
	reviewDue  run.Signal

	mu      sync.Mutex
	current holdings
}

// holdings is what one list of the hub, and the changes since, have come to.
type holdings struct {
	*intake
	held   heldObjects
	shares map[string]*share
}

// heldObjects is the cache, or what will replace its content.
type heldObjects interface {
	Get(model.Key) *hub.Object
	Put(model.Key, *hub.Object)
}

func newIntake(cache *HubCache, namespaces Namespaces, limit int) *intake {
	in := &intake{cache: cache, namespaces: namespaces, limit: limit, reviewDue: run.NewSignal()}
	in.current = holdings{in, cache.Objects, map[string]*share{}}
	return in
}

// Update implements kube.Sink.
func (in *intake) Update(configMap *corev1.ConfigMap) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.current.Update(configMap)
}

// Delete implements kube.Sink.
func (in *intake) Delete(key model.Key) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.current.Delete(key)
}

// BeginList implements kube.Sink.
func (in *intake) BeginList() (_ kube.Receiver[*corev1.ConfigMap], commit func()) {
	held := kube.Items[hub.Object]{}
	list := holdings{in, held, map[string]*share{}}
	return list, func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		for _, shares := range []map[string]*share{in.current.shares, list.shares} {
			for member := range shares {
				in.cache.markChanged(member)
			}
		}
		in.current.shares = list.shares
		in.cache.Objects.Replace(held)
		in.current.reviewAll() // the namespaces may have changed meanwhile
	}
}

func (h holdings) Update(configMap *corev1.ConfigMap) {
	object := hub.ReadHeader(configMap)
	if object == nil {
		return
	}
	share := h.release(object)
	wanted := h.wants(object)
	if wanted && h.fits(object, share) {
		object = h.read(object, configMap)
	}
	if wanted && h.fits(object, share) {
		share.size += object.Size
		h.held.Put(h.cache.Key(object.Name()), object)
		return
	}
	share.addStub(object, wanted)
	h.held.Put(h.cache.Key(object.Name()), nil)
	if wanted || share.lost > 0 {
		h.review(share)
	}
}

func (h holdings) Delete(key model.Key) {
	object := hub.ReadName(key.Name)
	if object != nil {
		h.release(object)
		h.held.Put(key, nil)
	}
}

// release takes the earlier version of an object off its member's share, which it returns.
func (h holdings) release(object *hub.Object) *share {
	if h.shares[object.Member] == nil {
		h.shares[object.Member] = &share{stubs: map[stubID]stub{}}
	}
	share := h.shares[object.Member]
	share.size -= cmp.Or(h.held.Get(h.cache.Key(object.Name())), &hub.Object{}).Size
	delete(share.stubs, stubIDOf(object))
	share.census = nil
	h.cache.markChanged(object.Member)
	isAudience := object.Kind == hub.KindExport && object.Restricted
	if isAudience || share.excess > 0 {
		h.review(share)
	}
	return share
}

// read takes the cache's copy if that is the same, so that a new list does not hold everything twice.
func (h holdings) read(header *hub.Object, configMap *corev1.ConfigMap) *hub.Object {
	known := h.cache.Objects.Get(kube.KeyOf(configMap))
	if known != nil && known.UID == header.UID && known.Version == header.Version && known.Stamp == header.Stamp {
		return known
	}
	header.ReadContent(configMap)
	if header.Member == h.cache.self && header.Slice != nil { // it never takes its own endpoints from the hub
		header.Slice.Endpoints = nil
	}
	return header
}

// fits lets an object that is in use grow a little past the limit, so that a member at its limit loses only what is new.
func (h holdings) fits(object *hub.Object, share *share) bool {
	limit := h.limit
	if h.cache.Objects.Get(h.cache.Key(object.Name())) != nil {
		limit += h.limit / 4
	}
	return object.Member == h.cache.self || share.size+object.Size <= limit
}

// wants takes an object that is too damaged to name its service, so that it is reported.
func (h holdings) wants(object *hub.Object) bool {
	if object.Member == h.cache.self || !model.IsLabel(object.Service.Namespace) {
		return true
	}
	var to model.Audience
	if object.Restricted {
		to = audienceOf(h.held.Get(h.cache.Key(hub.ExportNames(object.Member, object.Service)[1])))
	}
	return h.hasUseFor(object.Kind, object.Member, object.Service.Namespace, to)
}

// hasUseFor takes an export that does not reach this cluster all the same, as only the export can say so.
func (in *intake) hasUseFor(kind hub.Kind, member, namespace string, to model.Audience) bool {
	if !in.namespaces.IsSelected(namespace) {
		return false
	}
	importer, propertiesKnown := in.namespaces.Importer(namespace)
	if !propertiesKnown {
		to = nil
	}
	return kind == hub.KindExport || importer.Ignores(member, to) == ""
}

// audienceOf returns none for an object that is nil, or no sound export.
func audienceOf(object *hub.Object) model.Audience {
	if object == nil || object.Export == nil {
		return nil
	}
	return object.Export.To
}

// has reports whether the hub has any object of a member's.
func (in *intake) has(member string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	share := in.current.shares[member]
	return share != nil && (share.size > 0 || len(share.stubs) > 0)
}

// censusOf returns nil for a member that has too many objects to count.
func (in *intake) censusOf(member string) *census {
	in.mu.Lock()
	defer in.mu.Unlock()
	share := cmp.Or(in.current.shares[member], &share{})
	if share.census == nil && share.lost == 0 {
		share.census = share.takeCensus(in.cache.OfMember(member))
	}
	return share.census
}
