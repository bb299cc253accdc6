package allocator

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/pool"
	"github.com/clusterset/clusterset/internal/run"
	"github.com/clusterset/clusterset/internal/source"
)

// replica is the real allocator, always leading, with the world in place of its watches.
type replica struct {
	*Allocator
	mode                                 mode
	cluster                              int
	keeper                               *keeper
	records                              *records
	importWatch, claimWatch, recordWatch watch
}

type alwaysLeading struct{}

func (alwaysLeading) term() (context.Context, error) { return context.Background(), nil }

func (r *replica) watch(ctx context.Context) {
	run.Together(ctx, r.importWatch.run, r.claimWatch.run, r.recordWatch.run)
}

func (r *replica) blocked(context.Context, bool) error { return nil }

func (r *replica) owners() []model.Key { return r.mode.owners() }

func (r *replica) reconcile(ctx context.Context, key model.Key) error {
	return r.mode.reconcile(ctx, key)
}

func (w *world) addReplica(cluster int, hub bool) {
	const backlog = 1000
	options := Options{Pool: pool.Pool{netip.MustParsePrefix("243.0.0.0/29")}, Quarantine: simQuarantine, ClusterID: fmt.Sprint("c", cluster)}
	a := newAllocator(options, source.NewStore(logs.Logger{}), alwaysLeading{}, api{w, cluster}, nil, logs.Logger{})
	a.imports.report(nil)
	r := &replica{Allocator: a, cluster: cluster, importWatch: make(watch, backlog), claimWatch: make(watch, backlog), recordWatch: make(watch, backlog)}
	if hub {
		m := newMember(a, hubAPI{w}, api{w, cluster}, "hub")
		r.records, r.keeper, r.mode = m.records, m.keeper, &hubMode{member: m}
	} else {
		r.keeper = newKeeper(a, a.imports, api{w, cluster}, func(model.Key) {})
		r.mode = &poolMode{keeper: r.keeper}
	}
	a.mode = r
	w.replicas = append(w.replicas, r)
}

// act does one of the things that users and other controllers do to imports.
func (w *world) act(script *rand.Rand) {
	cluster, key, choice := script.IntN(len(w.imports)), model.Key{Namespace: "sim", Name: strconv.Itoa(script.IntN(6))}, script.IntN(5)
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.imports[cluster][key]
	if old == nil {
		w.putImport(cluster, key, &model.Import{Key: key, UID: w.nextVersion()})
		return
	}
	next := new(*old)
	switch choice {
	case 0, 1:
		next = nil
	case 2:
		next.Addrs = nil
	case 3:
		next.Headless = !next.Headless
	default: // an edit that changes only the version
	}
	w.putImport(cluster, key, next)
}

// audit checks that, at rest, every import has its address and nothing is left over.
func (w *world) audit() {
	wanted, services := map[netip.Addr]model.Key{}, map[model.Key]bool{}
	for _, imports := range w.imports {
		for key, imp := range imports {
			if imp.Headless == (len(imp.Addrs) == 1) {
				w.violations = append(w.violations, fmt.Sprintf("at rest, %s has %v, with headless %t", key, imp.Addrs, imp.Headless))
			} else if !imp.Headless {
				wanted[imp.Addrs[0]], services[key] = key, true
			}
		}
	}
	for addr, claim := range w.claims {
		if wanted[addr] != claim.Owner || claim.State != ledger.Held {
			w.violations = append(w.violations, fmt.Sprintf("at rest, a claim is left over: %+v", claim))
		}
	}
	if len(w.claims) != len(wanted) || len(w.records) > len(services) {
		w.violations = append(w.violations, fmt.Sprintf("at rest, %d addresses have %d claims and %d records", len(wanted), len(w.claims), len(w.records)))
	}
}

type scenario struct {
	seed            uint64
	hub             bool
	faultyCall      int
	fault           fault
	claimsOverwrite bool
}

// simulate runs two leaders, of one cluster or of two with a hub, through a seeded script in virtual time.
func simulate(t *testing.T, s scenario) (w *world) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w = &world{
			random: rand.New(rand.NewPCG(s.seed, 1)), faultyCall: s.faultyCall, fault: s.fault, claimsOverwrite: s.claimsOverwrite,
			imports: []map[model.Key]*model.Import{{}}, claims: map[netip.Addr]*ledger.Claim{}, records: map[model.Key]*ledger.Record{},
			lifelong: map[string]netip.Addr{}, lastUse: map[netip.Addr]use{},
		}
		if s.hub {
			w.imports = append(w.imports, map[model.Key]*model.Import{})
		}
		w.addReplica(0, s.hub)
		w.addReplica(len(w.imports)-1, s.hub)
		ctx, stop := context.WithCancel(t.Context())
		for _, r := range w.replicas {
			w.pending.Go(func() { r.Run(ctx) })
		}
		script := rand.New(rand.NewPCG(s.seed, 2))
		for range 24 {
			w.act(script)
			time.Sleep(time.Duration(script.IntN(3)*script.IntN(3)*script.IntN(400)) * time.Millisecond)
		}
		time.Sleep(simDelay + firstWarPause + 2*awaitTimeout + 2*simQuarantine)
		stop()
		w.pending.Wait()
		w.audit()
	})
	return w
}

func TestPromisesHoldWhicheverCallFails(t *testing.T) {
	t.Parallel()
	for _, hub := range []bool{false, true} {
		t.Run(fmt.Sprint("hub ", hub), func(t *testing.T) {
			t.Parallel()
			calls := simulate(t, scenario{seed: 1, hub: hub}).calls
			if calls < 40 {
				t.Fatalf("only %d calls: the script does too little", calls)
			}
			for call := range calls + 1 {
				for kind := range faultKinds {
					s := scenario{seed: 1, hub: hub, faultyCall: call, fault: kind}
					if violations := simulate(t, s).violations; len(violations) > 0 {
						t.Fatalf("%+v: %q", s, violations)
					}
				}
			}
		})
	}
}

// FuzzPromises tries other scripts. Its seeds run with the tests.
func FuzzPromises(f *testing.F) {
	for seed := range uint64(60) {
		f.Add(seed, seed%2 == 0, uint8(seed), uint8(seed/2))
	}
	f.Fuzz(func(t *testing.T, seed uint64, hub bool, call, kind uint8) {
		s := scenario{seed: seed, hub: hub, faultyCall: int(call), fault: fault(kind) % faultKinds}
		if violations := simulate(t, s).violations; len(violations) > 0 {
			t.Fatalf("%+v: %q", s, violations)
		}
	})
}

func TestSimulationCatchesAClaimThatIsNoLock(t *testing.T) {
	t.Parallel()
	for seed := range uint64(50) {
		if violations := simulate(t, scenario{seed: seed, claimsOverwrite: true}).violations; len(violations) > 0 {
			t.Logf("seed %d: %s", seed, violations[0])
			return
		}
	}
	t.Error("the referee saw nothing wrong")
}
