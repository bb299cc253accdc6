package reconcile

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// leaseServer has one Lease, and refuses a write that is not conditional on its version.
type leaseServer struct {
	coordinationclient.LeaseInterface

	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
}

func (s *leaseServer) Leases(string) coordinationclient.LeaseInterface { return s }

func (s *leaseServer) Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lease == nil {
		return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), "")
	}
	return s.lease.DeepCopy(), nil
}

func (s *leaseServer) Create(ctx context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return s.Update(ctx, lease, metav1.UpdateOptions{})
}

func (s *leaseServer) Update(_ context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lease != nil && lease.ResourceVersion != s.lease.ResourceVersion {
		return nil, apierrors.NewConflict(coordinationv1.Resource("leases"), "", nil)
	}
	s.version++
	s.lease = lease.DeepCopy()
	s.lease.ResourceVersion = fmt.Sprint(s.version)
	return s.lease.DeepCopy(), nil
}

func TestTheLeaseMovesOnlyFromAReplicaThatStaysBlockedToOneThatIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &leaseServer{}
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		var replicas [2]*Elector
		for i := range replicas {
			replicas[i] = NewElector(server, model.Key{Name: "lease"}, func(bool) {})
			replicas[i].SetBlocked(false)
			running.Go(func() { replicas[i].Run(logr.NewContext(t.Context(), logr.Discard())) })
			time.Sleep(time.Second)
		}
		for _, step := range []struct {
			blocked [2]bool
			lasts   time.Duration
			leader  int
		}{
			{[2]bool{true, false}, yieldAfter - time.Second, 0},
			{[2]bool{false, false}, time.Minute, 0},
			{[2]bool{true, false}, leaseDuration, 1},
			{[2]bool{true, true}, time.Minute, 1},
			{[2]bool{false, true}, leaseDuration, 0},
		} {
			for i, replica := range replicas {
				replica.SetBlocked(step.blocked[i])
			}
			time.Sleep(step.lasts)
			for i, replica := range replicas {
				term, err := replica.Term()
				if err != nil || (term != nil) != (i == step.leader) {
					t.Fatalf("after %+v, replica %d has the term %v and the error %v", step, i, term, err)
				}
			}
		}
	})
}

func (s *leaseServer) writes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

func TestALeaderAtRestWritesSeldomAndStopsWhenItIsDeposed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &leaseServer{}
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		leader := NewElector(server, model.Key{Name: "lease"}, func(bool) {})
		leader.SetBlocked(false)
		running.Go(func() { leader.Run(logr.NewContext(t.Context(), logr.Discard())) })
		time.Sleep(readEvery / 2)

		before := server.writes()
		time.Sleep(time.Minute)
		if writes := server.writes() - before; writes != 24 {
			t.Errorf("%d writes in a minute", writes)
		}

		taken, _ := server.Get(t.Context(), "", metav1.GetOptions{})
		taken.Spec.HolderIdentity = new("another")
		_, _ = server.Update(t.Context(), taken, metav1.UpdateOptions{})
		time.Sleep(renewEvery)
		if term, _ := leader.Term(); term != nil {
			t.Error("it leads on until its renewal deadline")
		}
		if stored, _ := server.Get(t.Context(), "", metav1.GetOptions{}); *stored.Spec.HolderIdentity != "another" {
			t.Errorf("it has given up a Lease that was not its own, which is now held by %q", *stored.Spec.HolderIdentity)
		}
	})
}

func TestAFollowerTakesAFreeLeaseQuickly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &leaseServer{}
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		ctx := logr.NewContext(t.Context(), logr.Discard())
		start := func() (*Elector, context.CancelFunc) {
			ctx, stop := context.WithCancel(ctx)
			replica := NewElector(server, model.Key{Name: "lease"}, func(bool) {})
			replica.SetBlocked(false)
			running.Go(func() { replica.Run(ctx) })
			return replica, stop
		}
		_, stopLeader := start()
		for range 10 {
			time.Sleep(time.Second)
			follower, stop := start()
			time.Sleep(time.Minute)
			stopLeader()
			time.Sleep(renewEvery)
			if term, _ := follower.Term(); term == nil {
				t.Fatal("the follower does not lead")
			}
			stopLeader = stop
		}
	})
}
