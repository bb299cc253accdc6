package extend

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/extended"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// addedSlice is what the cache keeps of an added slice: enough to tell whether it needs writing.
type addedSlice struct {
	kube.Ref
	service model.Key
	digest  [sha256.Size]byte
	shown   kube.Showing
	// isReady is true if proxies see a ready endpoint in the slice.
	isReady bool
	// madeFrom is set once this version of the slice is known to be what a recipe gives.
	madeFrom atomic.Pointer[recipe]
}

// recipe is all that an added slice is made from. The cache of imported slices has no endpoints, so a sync must read each slice that it
// copies from the API server, and does so only if the recipe has changed.
type recipe struct {
	serviceVersion, sourceVersion, ports string
	stage                                kube.Stage
	dropsFailing                         bool
}

var addedByService = kube.Index[addedSlice]{Name: "service", Values: func(slice *addedSlice) []string {
	return []string{slice.service.String()}
}}

func readAdded(object *discoveryv1.EndpointSlice) *addedSlice {
	service, _, isAdded := extended.SourceOf(object)
	if !isAdded {
		return nil
	}
	content, _ := exported.SliceOf(object)
	// None of these types can fail to encode.
	encoded, _ := json.Marshal(struct {
		Labels    map[string]string
		Owners    []metav1.OwnerReference
		LeftOut   bool
		Ports     []exported.Port
		Endpoints []discoveryv1.Endpoint `json:",omitempty"`
	}{object.Labels, object.OwnerReferences, kube.IsLeftOut(object), content.Ports, object.Endpoints})
	return &addedSlice{
		Ref:     kube.RefOf(object),
		service: service,
		digest:  sha256.Sum256(encoded),
		shown:   kube.ShowingOf(object),
		isReady: content.CountReady() > 0,
	}
}

type wantedSlice = reconcile.Wanted[*discoveryv1.EndpointSlice, addedSlice]

func (e *Extender) write(ctx context.Context, p plan, existing []*addedSlice) error {
	wanted := make([]wantedSlice, len(p.copies))
	for n, planned := range p.copies {
		wanted[n] = e.want(ctx, p.service, planned)
	}
	writer := reconcile.SliceWriter[*discoveryv1.EndpointSlice, addedSlice]{
		API:   e.Cluster.SliceAPI,
		Cache: e.added,
		RefOf: func(slice *addedSlice) kube.Ref { return slice.Ref },
	}
	return writer.Apply(ctx, wanted, existing)
}

func (e *Extender) want(ctx context.Context, service *extended.Service, planned plannedCopy) wantedSlice {
	from := &recipe{service.Version, planned.from.Version, fmt.Sprint(planned.Ports), planned.Shown.Stage, planned.DropsFailing}
	return wantedSlice{
		Key:     planned.key,
		Urgent:  func(existing *addedSlice) bool { return existing.shown.Stage != planned.Shown.Stage },
		Written: func(written *addedSlice) { written.madeFrom.Store(from) },
		Build: func(existing *addedSlice) (*discoveryv1.EndpointSlice, error) {
			if existing != nil && ptr.Equal(existing.madeFrom.Load(), from) {
				return nil, reconcile.ErrUpToDate
			}
			source, err := e.Cluster.DiscoveryV1().EndpointSlices(planned.from.Namespace).Get(ctx, planned.from.Name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			object := service.SliceFor(source, planned.Copy)
			if existing != nil && existing.digest == readAdded(object).digest {
				existing.madeFrom.Store(from)
				return nil, reconcile.ErrUpToDate
			}
			return object, nil
		},
	}
}
