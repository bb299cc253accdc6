package hubpool

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"
)

func poolOf(ranges ...string) (all pool.Pool) {
	for _, text := range ranges {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func syncedSettings(env mode.Env) *settings {
	s := newSettings(env, nil, &kube.Client{Namespace: "hub"}, nil, func() {})
	s.rival.checked.Store(true)
	s.pool.Report(nil)
	s.quarantines.Report(nil)
	return s
}

func TestAMemberAssignsOnlyFromTheHubsOwnPool(t *testing.T) {
	t.Parallel()
	s := syncedSettings(mode.Env{Pool: poolOf("243.0.0.0/24", "fd00::/112")})
	if !errors.Is(s.err(), kube.ErrNotSynced) {
		t.Errorf("before the hub has a pool: %v", s.err())
	}
	s.pool.Put(s.poolKey(), hub.PoolObject(s.hub, poolOf("fd00::/112", "243.0.0.0/24")))
	if s.err() != nil {
		t.Errorf("with the same ranges in another order: %v", s.err())
	}
	s.pool.Put(s.poolKey(), hub.PoolObject(s.hub, poolOf("243.0.0.0/24")))
	if reconcile.ReasonOf(s.err()) != outcome.ReasonHubPool {
		t.Errorf("with another pool: %v", s.err())
	}
}

func TestTheLongestQuarantineCountsThoughOursIsNotStoredYet(t *testing.T) {
	t.Parallel()
	s := syncedSettings(mode.Env{Quarantine: time.Minute})
	for west, want := range map[time.Duration]time.Duration{time.Second: time.Minute, time.Hour: time.Hour} {
		s.quarantines.Put(model.Key{Name: hub.QuarantineName("west")}, &hub.Quarantine{Member: "west", Duration: west})
		if s.Quarantine() != want {
			t.Errorf("beside %s: got %s", west, s.Quarantine())
		}
	}
}
