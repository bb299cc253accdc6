package source

import (
	"context"
	"maps"
	"time"

	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// deniedPause is how long a plugin that may not watch the cluster state waits before it asks again.
const deniedPause = 5 * time.Minute

// WatchClusterState keeps an informer on our controller's cluster state until ctx ends. It makes no request until the cluster has an
// import of that controller's. Answers do not wait for it, since each import's own annotation says the same a little later.
func (s *Store) WatchClusterState(ctx context.Context, client *kube.Client, namespace string) {
	select {
	case <-ctx.Done():
		return
	case <-s.ourImport:
	}
	configMaps := client.Core("configmaps", "").In(namespace).Named(marks.ClusterState)
	read := func(object *corev1.ConfigMap) *clusterstate.State {
		return new(clusterstate.ParseState(object.Data[clusterstate.StateKey]))
	}
	trouble := s.log.Trouble("Cannot watch the ConfigMap " + namespace + "/" + marks.ClusterState +
		", so many services fail over more slowly: check controller_namespace, and grant list and watch")
	for again := true; again; again = run.Sleep(ctx, deniedPause) {
		watching, stop := context.WithCancel(ctx)
		kube.Inform(configMaps, read)(watching, stateSlot{s}, func(err error) {
			trouble(err)
			if apierrors.IsForbidden(err) {
				stop()
			}
		})
		stop()
		if ctx.Err() == nil {
			s.SetClusterState(nil)
		}
	}
}

// stateSlot is a kube.Store for the one ConfigMap.
type stateSlot struct{ *Store }

func (s stateSlot) Put(_ model.Key, state *clusterstate.State) { s.SetClusterState(state) }

func (s stateSlot) Replace(all map[model.Key]*clusterstate.State) {
	var only *clusterstate.State
	for _, state := range all {
		only = state
	}
	s.SetClusterState(only)
}

// SetClusterState takes the controller's cluster state, which may be nil, and marks the services that it changes.
func (s *Store) SetClusterState(state *clusterstate.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.clusterState
	// The state is rewritten every few seconds for its round-trip times, and that must cost nothing however many services there are.
	if old != nil && state != nil && old.Stamp == state.Stamp {
		return
	}
	s.clusterState = state
	for key, imp := range s.imports.items {
		all := s.slicesOf[key].list()
		if !maps.Equal(membersOf(imp, all, old), membersOf(imp, all, state)) {
			s.touch(key)
		}
	}
}

// withClusterState returns a service whose import has the members' latest states. The caller holds the mutex.
func (s *Store) withClusterState(service model.Service) model.Service {
	if service.Import == nil {
		return service
	}
	if members := membersOf(service.Import, service.Slices, s.clusterState); !maps.Equal(members, service.Import.Members) {
		service.Import = new(*service.Import)
		service.Import.Members = members
	}
	return service
}

// membersOf returns the states of an import's source clusters, by the cluster state if that is later than the import's annotation.
// So a cluster state that can no longer be written or watched holds no failover up. The state may be nil.
func membersOf(imp *model.Import, all []*model.Slice, state *clusterstate.State) model.Members {
	members := imp.Members
	if state == nil || !imp.Ours || int64(state.Stamp) <= imp.MembersStamp {
		return members
	}
	update := func(cluster string) {
		if latest, isKnown := state.StateFor(cluster, imp.Key); isKnown {
			members = members.With(cluster, latest)
		}
	}
	for cluster := range imp.Members {
		update(cluster)
	}
	for _, slice := range all {
		update(slice.Cluster)
	}
	return members
}
