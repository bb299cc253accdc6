package source

import (
	"context"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WatchServices keeps informers on a cluster's imports and their slices until ctx ends.
func (s *Store) WatchServices(ctx context.Context, client *kube.Client) {
	const access = "serviceimports.multicluster.x-k8s.io and endpointslices.discovery.k8s.io"
	imports := client.Imports.Collection()
	imported := client.ImportedSlices()
	karmadas := KarmadaSlices(client)
	shared := &sharedSlices{listed: map[bool]bool{}, karmadas: map[model.Key]*model.Slice{}}
	run.Together(ctx,
		kube.Inform(imports, ConvertImport).Into(&s.imports, s.Health.Track(imports, access)),
		kube.Inform(imported, ConvertSlice).Into(slicePart{s, false, shared}, s.Health.Track(imported, access)),
		kube.Inform(karmadas, ConvertSlice).Into(slicePart{s, true, shared}, s.Health.Track(karmadas, access)),
		func(ctx context.Context) { s.watchOwnSlices(ctx, client) },
		func(ctx context.Context) { s.reportVendor(VendorNotice(ctx, client)) },
	)
}

func (s *Store) reportVendor(notice string) {
	if notice != "" {
		s.log.Warningf("Not served: %s", notice)
	}
}

// WatchNamespaces keeps an informer on the namespaces' labels until ctx ends.
func (s *Store) WatchNamespaces(ctx context.Context, client *kube.Client) {
	namespaces := client.Namespaces()
	inform := kube.Inform(namespaces, convertNamespace)
	inform(ctx, &s.namespaces, s.Health.Track(namespaces, namespaces.Resource))

	// The labels are no longer kept current, so they must not count as live if a later Corefile filters by them again.
	s.Health.Set(namespaces.Resource, kube.Clear)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.namespaces.phase = min(s.namespaces.phase, model.Saved)
}

// WatchClients keeps informers on pods and nodes until ctx ends.
// Answers do not wait for them: a client that is not known yet gets the plain answer.
func (s *Store) WatchClients(ctx context.Context, client *kube.Client) {
	report := func(resource string) func(error) {
		return s.log.Trouble("Cannot watch " + resource + " for locality, which needs list and watch on pods and nodes")
	}
	running := client.Core("pods", "")
	running.Fields = "status.phase!=Succeeded,status.phase!=Failed"
	run.Together(ctx,
		kube.Inform(running, convertPod).Into(s.Clients.Pods, report("pods")),
		kube.Inform(client.Core("nodes", ""), convertNode).Into(s.Clients.Nodes, report("nodes")),
	)
	s.Clients.Pods.Replace(nil)
	s.Clients.Nodes.Replace(nil)
}

// Load fills the store from a cluster once, for a tool that has listed the imports and does not stay to watch.
func (s *Store) Load(ctx context.Context, client *kube.Client, imports []*kube.ServiceImport, filter Filter) error {
	found := newObjects()
	for _, imp := range imports {
		found.imports[kube.KeyOf(imp)] = ConvertImport(imp)
	}
	for _, collection := range []kube.Collection{client.ImportedSlices(), KarmadaSlices(client)} {
		if err := listInto(ctx, found.slices, collection, ConvertSlice); err != nil {
			return err
		}
	}
	usesGlobalnet := func(slice *model.Slice) bool { return slice != nil && slice.Globalnet }
	if slices.ContainsFunc(slices.Collect(maps.Values(found.slices)), usesGlobalnet) {
		if err := listInto(ctx, found.ownSlices, ownSlices(client), convertOwnSlice); err != nil {
			return err
		}
	}
	if filter.Tunnels {
		if err := s.loadGateways(ctx, client); err != nil {
			return err
		}
	}
	if filter.NamespaceLabels != nil {
		if err := listInto(ctx, found.namespaces, client.Namespaces(), convertNamespace); err != nil {
			return err
		}
	}
	s.publish(found)
	return nil
}

func listInto[O metav1.Object, M any](ctx context.Context, all map[model.Key]*M, collection kube.Collection, convert func(O) *M) error {
	listed, err := kube.List[O](ctx, collection)
	for _, object := range listed {
		all[kube.KeyOf(object)] = convert(object)
	}
	return err
}
