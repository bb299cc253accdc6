package source

import (
	"context"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// With Globalnet, Lighthouse's slices give a headless service's pods addresses that only the other clusters can reach.
// Their own cluster is answered from the Service's slices, which are watched only once such a slice has been seen.

func ownSlices(client *kube.Client) kube.Collection {
	return client.Slices(discoveryv1.LabelServiceName + ",!" + mcs.LabelServiceName)
}

// convertOwnSlice converts a slice of one of this cluster's Services. It returns nil if the slice cannot belong to a headless Service.
func convertOwnSlice(object *discoveryv1.EndpointSlice) *model.Slice {
	const kubernetes = "endpointslice-controller.k8s.io"
	service := object.Labels[discoveryv1.LabelServiceName]
	_, headless := object.Labels[corev1.IsHeadlessService]
	manager := object.Labels[discoveryv1.LabelManagedBy]
	if service == "" || object.Labels[mcs.LabelServiceName] != "" || manager == marks.Manager || (manager == kubernetes && !headless) {
		return nil
	}
	return withContent(&model.Slice{Key: keyOf(object), Service: service, ServiceIPs: true}, object)
}

func (s *Store) watchOwnSlices(ctx context.Context, client *kube.Client) {
	s.mu.Lock()
	s.watchesOwn = true
	s.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-s.globalnet:
		kube.Inform(ownSlices(client), convertOwnSlice)(ctx, &s.ownSlices, s.log.Trouble("Cannot watch the Services' own slices for Globalnet"))
	}
}

func (s *Store) noteGlobalnet() {
	if !s.hasGlobalnet {
		s.hasGlobalnet = true
		close(s.globalnet)
	}
}

// awaitsOwnSlices reports whether the Services' own slices are needed and not yet listed.
// A starting replica waits for them, as it would otherwise give out Globalnet's addresses for a moment.
func (s *Store) awaitsOwnSlices() bool {
	return s.watchesOwn && s.hasGlobalnet && s.ownSlices.phase != model.Live
}

func (s *Store) ownSliceChanged(_ model.Key, old, next *model.Slice) {
	for _, key := range s.ownSlicesOf.change(old, next) {
		if s.imports.items[key] != nil {
			s.touch(key)
		}
	}
}
