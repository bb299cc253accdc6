package export

import (
	"cmp"
	"context"
	"maps"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConfirmNoOffer returns kube.ErrOutdated if the API server has a ServiceExport that the cache has yet to show.
// Nothing is withdrawn without it, so that neither a slow watch nor a leader that was paused can undo a new export.
func (l *Local) ConfirmNoOffer(ctx context.Context, key model.Key) error {
	live, err := l.Cluster.Exports.Get(ctx, key)
	if kube.Gone(err) {
		return nil
	}
	if err != nil {
		return err
	}
	offer, invalid := l.offerFor(live)
	if offer != nil {
		return kube.ErrOutdated
	}
	if invalid.Reason != reasonNoService {
		return nil
	}
	_, err = l.Cluster.CoreV1().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if kube.Gone(err) {
		return nil
	}
	return cmp.Or(err, kube.ErrOutdated)
}

// ConfirmSlices returns kube.ErrOutdated if the offer's slices are behind the API server's. Nothing orders two watches, so a replica
// can see what another has made from a slice before it sees that slice, and would then undo it.
// madeFrom is the latest resourceVersion that the objects about to be replaced were made from. Only an older offer costs a request.
func (l *Local) ConfirmSlices(ctx context.Context, offer *Offer, madeFrom string) error {
	seen := offer.seen()
	if kube.Latest(seen, madeFrom) == seen {
		return nil
	}
	offered := map[string]string{}
	for _, slice := range offer.Pods {
		offered[slice.ID] = slice.Source
	}
	key := offer.Export.Service
	objects, err := kube.List[*discoveryv1.EndpointSlice](ctx, l.Cluster.Slices(discoveryv1.LabelServiceName+"="+key.Name).In(key.Namespace))
	if err != nil {
		return err
	}
	live := map[string]string{}
	for _, object := range objects {
		slice := l.readSlice(object)
		if slice != nil {
			live[slice.ID] = slice.Source
		}
	}
	if !maps.Equal(live, offered) {
		return kube.ErrOutdated
	}
	return nil
}
