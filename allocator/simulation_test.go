package allocator

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/allocator/hubpool"
	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/localpool"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"
)

// replica is the real controller and mode, always leading, with the world in place of its API servers.
type replica struct {
	controller  *controller
	router      *router // It is nil without `route`.
	cluster     int
	importWatch watch[assignee.Assignee]
	claimWatch  watch[ledger.Claim]
	recordWatch watch[hub.Record]
}

type alwaysLeading struct{}

func (alwaysLeading) Term() (context.Context, error) { return context.Background(), nil }

func (alwaysLeading) SetBlocked(bool) {}

func (r *replica) run(ctx context.Context) {
	imports := r.controller.Imports
	jobs := []func(context.Context){
		func(ctx context.Context) { r.importWatch.inform(ctx, imports, imports.Report) },
		func(ctx context.Context) { r.controller.run(ctx, alwaysLeading{}) },
	}
	if r.router != nil {
		jobs = append(jobs, r.router.mode.Run, reconcile.NewLoop(r.router.queue, alwaysLeading{}, r.router).Run)
	}
	run.Together(ctx, jobs...)
}

func (w *world) addReplica(cluster int, s scenario) *replica {
	const backlog = 5000
	r := &replica{
		cluster:     cluster,
		importWatch: make(watch[assignee.Assignee], backlog),
		claimWatch:  make(watch[ledger.Claim], backlog),
		recordWatch: make(watch[hub.Record], backlog),
	}
	options := Options{Pool: simPool[:1], Quarantine: simQuarantine, ClusterID: fmt.Sprint("c", cluster)}
	if s.dualStack {
		options.Pool = simPool
	}
	servers := api{w, r}
	r.controller = newController(options, source.NewStore(logs.Logger{}), servers, nil, logs.Logger{})
	if s.hub {
		r.controller.mode = hubpool.NewMember(r.controller.Env, hubAPI{servers}, servers, steadyHub{})
	} else {
		r.controller.mode = localpool.New(r.controller.Env, servers)
	}
	w.replicas = append(w.replicas, r)
	return r
}

var familyChoices = [][]model.Family{{model.IPv4}, {model.IPv6}, {model.IPv4, model.IPv6}, {model.IPv6, model.IPv4}}

// act does one of the things that users and other controllers do to imports.
func (w *world) act(script *rand.Rand, dualStack bool) {
	cluster, key, choice := script.IntN(len(w.imports)), model.Key{Namespace: "sim", Name: strconv.Itoa(script.IntN(6))}, script.IntN(5)
	var families []model.Family
	if dualStack {
		families = familyChoices[script.IntN(len(familyChoices))]
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.imports[cluster][key]
	if old == nil {
		w.putImport(cluster, key, &model.Import{Key: key, UID: w.nextVersion(), Families: families})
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
	default:
		// Without dual stack, this edit changes only the version.
		next.Families = families
	}
	w.putImport(cluster, key, next)
}

// audit checks that, at rest, every import has its address and nothing is left over.
func (w *world) audit() {
	wanted, services := map[netip.Addr]model.Key{}, map[model.Key]bool{}
	for _, imports := range w.imports {
		for key, imp := range imports {
			if !slices.Equal(assignee.FamiliesOf(imp.Addrs), familiesDue(imp)) {
				w.violate("at rest, %s has %v, and should have %v", key, imp.Addrs, familiesDue(imp))
			}
			for _, addr := range imp.Addrs {
				wanted[addr] = key
				services[key] = true
			}
		}
	}
	for addr, claim := range w.claims {
		if wanted[addr] != claim.Owner || claim.State != ledger.Held {
			w.violate("at rest, a claim is left over: %+v", claim)
		}
	}
	if len(w.claims) != len(wanted) || len(w.records) > len(services) {
		w.violate("at rest, %d addresses have %d claims and %d records", len(wanted), len(w.claims), len(w.records))
	}
}

func familiesDue(imp *model.Import) []model.Family {
	switch {
	case imp.Headless:
		return nil
	case len(imp.Families) == 0:
		return []model.Family{model.IPv4}
	}
	return imp.Families
}

type scenario struct {
	seed            uint64
	hub, dualStack  bool
	faultyCall      int
	fault           fault
	claimsOverwrite bool
}

func newWorld(s scenario) *world {
	return &world{
		random: rand.New(rand.NewPCG(s.seed, 1)), faultyCall: s.faultyCall, fault: s.fault, claimsOverwrite: s.claimsOverwrite,
		imports: []map[model.Key]*model.Import{{}}, claims: map[netip.Addr]*ledger.Claim{}, records: map[model.Key]*hub.Record{},
		slices: map[model.Key][]*model.Slice{}, lifelong: map[life]netip.Addr{}, lastUse: map[netip.Addr]use{},
	}
}

// start runs the replicas. The function that it returns stops them, and waits for any write that is still on its way.
func (w *world) start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	for _, r := range w.replicas {
		w.pending.Go(func() { r.run(ctx) })
	}
	return func() {
		cancel()
		w.pending.Wait()
	}
}

// simulate runs two leaders, of one cluster or of two with a hub, through a seeded script in virtual time.
func simulate(t *testing.T, s scenario) (w *world) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(s)
		if s.hub {
			w.imports = append(w.imports, map[model.Key]*model.Import{})
		}
		w.addReplica(0, s)
		w.addReplica(len(w.imports)-1, s)
		stop := w.start(t.Context())
		script := rand.New(rand.NewPCG(s.seed, 2))
		for range 24 {
			w.act(script, s.dualStack)
			time.Sleep(time.Duration(script.IntN(3)*script.IntN(3)*script.IntN(400)) * time.Millisecond)
		}
		time.Sleep(simDelay + reconcile.FirstDamperPause + 2*kube.AwaitTimeout + 2*simQuarantine)
		stop()
		w.audit()
	})
	return w
}

func TestPromisesHoldWhicheverCallFails(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]scenario{
		"pool":            {seed: 1},
		"hub":             {seed: 1, hub: true},
		"dual-stack pool": {seed: 1, dualStack: true},
		"dual-stack hub":  {seed: 1, hub: true, dualStack: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			calls := simulate(t, s).calls
			if calls < 40 {
				t.Fatalf("only %d calls: the script does too little", calls)
			}
			for call := range calls + 1 {
				for kind := range faultKinds {
					// Dual stack makes twice the calls, so each of them gets only one kind of fault.
					if s.dualStack && kind != fault(call)%faultKinds {
						continue
					}
					s.faultyCall = call
					s.fault = kind
					violations := simulate(t, s).violations
					if len(violations) > 0 {
						t.Fatalf("%+v: %q", s, violations)
					}
				}
			}
		})
	}
}

// FuzzPromises tries other scripts. Its seeds run with the tests.
func FuzzPromises(f *testing.F) {
	for seed := range uint64(120) {
		f.Add(seed, seed%2 == 0, seed%4 < 2, uint8(seed), uint8(seed/4))
	}
	f.Fuzz(func(t *testing.T, seed uint64, hub, dualStack bool, call, kind uint8) {
		s := scenario{seed: seed, hub: hub, dualStack: dualStack, faultyCall: int(call), fault: fault(kind) % faultKinds}
		violations := simulate(t, s).violations
		if len(violations) > 0 {
			t.Fatalf("%+v: %q", s, violations)
		}
	})
}

func TestSimulationCatchesAClaimThatIsNoLock(t *testing.T) {
	t.Parallel()
	for seed := range uint64(50) {
		violations := simulate(t, scenario{seed: seed, claimsOverwrite: true}).violations
		if len(violations) > 0 {
			t.Logf("seed %d: %s", seed, violations[0])
			return
		}
	}
	t.Error("the referee saw nothing wrong")
}
