package hubpool

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	checkSettingsEvery = 100 * time.Millisecond
	rewriteAfter       = 2 * time.Second
)

// settings is what the members of a hub must agree on: the pool, and how long a freed address waits.
// Any replica may record a setting that the hub lacks, since each write has a precondition.
type settings struct {
	env         mode.Env
	hub         *kube.Client
	leadership  reconcile.Leadership
	rival       *rivalCheck
	pool        *kube.Cache[corev1.ConfigMap]
	quarantines *kube.Cache[hub.Quarantine]

	mu       sync.Mutex
	writeErr error
}

func newSettings(env mode.Env, cluster, hubClient *kube.Client, leadership reconcile.Leadership, quarantineChanged func()) *settings {
	return &settings{
		env:         env,
		hub:         hubClient,
		leadership:  leadership,
		rival:       &rivalCheck{cluster: cluster, clusterID: env.ClusterID},
		pool:        kube.NewCache[corev1.ConfigMap](nil),
		quarantines: kube.NewCache(func(_, _ *hub.Quarantine) { quarantineChanged() }),
	}
}

func (s *settings) run(ctx context.Context) {
	whole := func(object *corev1.ConfigMap) *corev1.ConfigMap { return object }
	run.Together(ctx,
		kube.Inform(hub.Pool(s.hub), whole).Into(s.pool, s.pool.Report),
		kube.Inform(hub.Quarantines(s.hub), hub.ReadQuarantine).Into(s.quarantines, s.quarantines.Report),
		s.rival.run,
		s.record,
	)
}

// record writes what the hub lacks. Only the leader corrects this member's quarantine, and only once in each term,
// so that neither replicas with different Corefiles nor clusters with one ID fight over it.
func (s *settings) record(ctx context.Context) {
	// settled is the last term of leadership in which the hub had this replica's quarantine.
	var settled context.Context
	for run.Sleep(ctx, checkSettingsEvery) {
		if cmp.Or(s.rival.err(), s.pool.Err(), s.quarantines.Err()) != nil {
			continue
		}
		ours := s.quarantineOf(s.env.ClusterID)
		term, _ := s.leadership.Term()
		if ours.Version != "" && ours.Duration == s.env.Quarantine {
			settled = term
		}
		switch {
		case s.pool.Get(s.poolKey()) == nil:
			s.write(ctx, s.createPool)
		case ours.Version == "" || (term != nil && term != settled && !ours.Damaged):
			ours.Duration = s.env.Quarantine
			s.write(ctx, func(ctx context.Context) error { return ours.Store(ctx, s.hub) })
		default:
			s.setWriteErr(nil)
		}
	}
}

func (s *settings) createPool(ctx context.Context) error {
	_, err := s.hub.CoreV1().ConfigMaps(s.hub.Namespace).Create(ctx, hub.PoolObject(s.hub, s.env.Pool), metav1.CreateOptions{})
	return err
}

func (s *settings) write(ctx context.Context, send func(context.Context) error) {
	sendCtx, cancel := context.WithTimeout(ctx, kube.AwaitTimeout)
	defer cancel()
	err := send(sendCtx)
	if kube.LostRace(err) && !kube.Gone(err) {
		// Another replica has written it first, which does as well.
		s.setWriteErr(nil)
	} else {
		s.setWriteErr(err)
	}
	if err != nil {
		run.Sleep(ctx, rewriteAfter)
	}
}

func (s *settings) setWriteErr(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeErr = err
}

// err says why this member must not assign, or is nil.
func (s *settings) err() error {
	s.mu.Lock()
	writeErr := s.writeErr
	s.mu.Unlock()
	if err := cmp.Or(s.rival.err(), s.pool.Err(), s.quarantines.Err(), writeErr); err != nil {
		return err
	}
	object := s.pool.Get(s.poolKey())
	if object == nil {
		return kube.ErrNotSynced
	}
	recorded, err := hub.ReadPool(object)
	if err != nil {
		return reconcile.Problemf(outcome.ReasonHubPool, "the hub's ConfigMap %s is unreadable: %v", s.poolKey(), err)
	}
	if !recorded.SameRanges(s.env.Pool) {
		return reconcile.Problemf(outcome.ReasonHubPool,
			"this cluster has `allocate %s`, and the hub's ConfigMap %s has the pool %s: make them the same", s.env.Pool, s.poolKey(), recorded)
	}
	return nil
}

// Quarantine implements Clusterset.
func (s *settings) Quarantine() time.Duration {
	longest := s.env.Quarantine
	for _, member := range s.quarantines.List() {
		longest = max(longest, member.Duration)
	}
	return longest
}

// quarantineOf returns what the hub has for a member, or a setting that is yet to be stored.
func (s *settings) quarantineOf(member string) hub.Quarantine {
	stored := s.quarantines.Get(model.Key{Namespace: s.hub.Namespace, Name: hub.QuarantineName(member)})
	if stored == nil {
		return hub.Quarantine{Member: member}
	}
	return *stored
}

func (s *settings) poolKey() model.Key {
	return model.Key{Namespace: s.hub.Namespace, Name: marks.HubPool}
}
