package source

import (
	"cmp"
	"context"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

// idKey is the key of the only item in the store's clusterID table.
var idKey = model.Key{Name: kube.IDProperty}

// idPatience is how long the imports wait for the cluster's ID, once they have been read.
const idPatience = 30 * time.Second

// ReadClusterID takes the cluster's ID from its ClusterProperty. It reads that once, since KEP-2149 forbids a member to change it.
func (s *Store) ReadClusterID(ctx context.Context, client *kube.Client) {
	reading, giveUp := context.WithCancel(ctx)
	defer giveUp()
	go func() {
		if s.awaitImports(reading) && run.Sleep(reading, idPatience) {
			giveUp()
		}
	}()
	// A failure is logged only on giving up, because the informers already report an API server that does not answer.
	var failure error
	noteFailure := func(err error) { failure = err }
	id, err := client.AwaitID(reading, noteFailure)
	// A new account may get its access a moment late, so a denial is final only once the imports can be read.
	if kube.Denied(err) && s.awaitImports(ctx) {
		id, err = client.AwaitID(reading, noteFailure)
	}
	switch {
	case ctx.Err() != nil:
		return
	case err != nil && !kube.Denied(err):
		s.log.Warningf(
			"Going on without the cluster's ID, as the ClusterProperty %s cannot be read: %v; set cluster_id",
			kube.IDProperty,
			failure,
		)
	case err != nil:
		s.log.Infof("Without cluster_id, and may not get the ClusterProperty %s: the cluster has no ID", kube.IDProperty)
	case id != "" && !model.IsClusterID(id):
		s.log.Warningf("Ignoring the ClusterProperty %s: %s is not one or two DNS labels", kube.IDProperty, model.Quote(id))
		id = ""
	case id != "":
		s.log.Infof("The cluster's ID is %s, by the ClusterProperty %s", id, kube.IDProperty)
	}
	s.clusterID.Replace(map[model.Key]*string{idKey: &id})
}

func (s *Store) awaitImports(ctx context.Context) bool {
	subscription := s.Subscribe(Filter{}, model.Live)
	defer subscription.Close()
	_, open := subscription.Next(ctx)
	return open
}

// AwaitClusterID returns what ReadClusterID has found, which may be "". It reports false if ctx ends first.
func (s *Store) AwaitClusterID(ctx context.Context) (string, bool) {
	subscription := s.Subscribe(Filter{}, model.Live).WithClusterID()
	defer subscription.Close()
	changes, open := subscription.Next(ctx)
	return changes.ClusterID, open
}

// WithClusterID makes the batches wait for ReadClusterID, and carry its result. It must be called before the first is taken.
func (s *Subscription) WithClusterID() *Subscription {
	s.withClusterID = true
	return s
}

// clusterIDChanged touches every import, as each may be answered differently.
func (s *Store) clusterIDChanged(model.Key, *string, *string) { s.touchAll() }

func (s *Store) knownClusterID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *cmp.Or(s.clusterID.items[idKey], new(string))
}
