package source

import (
	"context"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/run"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const importsResource = mcs.ServiceImportPluralName

// WatchServices feeds the store with a cluster's imports and their slices until ctx ends.
func (s *Store) WatchServices(ctx context.Context, client *kube.Client) {
	const access = "serviceimports.multicluster.x-k8s.io and endpointslices.discovery.k8s.io"
	imports := kube.Feed[*mcs.ServiceImport, model.Import]{
		Collection: client.Imports.Collection(), Convert: ConvertImport, Sink: &s.imports, Report: s.Health.track(importsResource, access),
	}
	slices := kube.Feed[*discoveryv1.EndpointSlice, model.Slice]{
		Collection: client.ImportedSlices(), Convert: convertSlice, Sink: &s.slices, Report: s.Health.track("endpointslices", access),
	}
	run.Together(ctx, imports.Run, slices.Run)
}

// WatchNamespaces feeds the store with the namespaces' labels until ctx ends.
func (s *Store) WatchNamespaces(ctx context.Context, client *kube.Client) {
	const resource = "namespaces"
	kube.Feed[*corev1.Namespace, namespace]{
		Collection: client.Namespaces(),
		Convert:    convertNamespace, Sink: &s.namespaces, Report: s.Health.track(resource, resource),
	}.Run(ctx)

	// Labels that nobody keeps current must not pass for live if a later Corefile filters by them again.
	s.Health.set(resource, Clear)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.namespaces.phase = min(s.namespaces.phase, model.Saved)
}

// WatchClients feeds the store with pods and nodes until ctx ends. Answers do not wait for them: a client not yet known gets the plain answer.
func (s *Store) WatchClients(ctx context.Context, client *kube.Client) {
	report := func(resource string) func(error) {
		return s.log.Trouble("Cannot watch " + resource + " for locality, which needs list and watch on pods and nodes")
	}
	running := kube.Collect(client.CoreV1().RESTClient(), "pods", "")
	running.Fields = "status.phase!=Succeeded,status.phase!=Failed"
	pods := kube.Feed[*corev1.Pod, model.Client]{Collection: running, Convert: convertPod, Sink: s.Clients.Pods, Report: report("pods")}
	nodes := kube.Feed[*corev1.Node, model.Client]{
		Collection: kube.Collect(client.CoreV1().RESTClient(), "nodes", ""), Convert: convertNode, Sink: s.Clients.Nodes, Report: report("nodes"),
	}
	run.Together(ctx, pods.Run, nodes.Run)
	s.Clients.Pods.Replace(nil)
	s.Clients.Nodes.Replace(nil)
}
