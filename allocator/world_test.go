package allocator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/claim"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/pool"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

type fault int

const (
	// A rejected call does nothing, and fails.
	rejected fault = iota
	// An unanswered call takes effect, and fails.
	unanswered
	// A frozen call stalls before it is sent.
	frozen
	// An overdue call fails now, and takes effect later.
	overdue
	faultKinds
)

const (
	simQuarantine = 2 * time.Second
	// simDelay is long enough for a stalled write to land after its address has been reused.
	simDelay = 3 * simQuarantine
)

var (
	simPool = pool.Pool{netip.MustParsePrefix("243.0.0.0/29"), netip.MustParsePrefix("fd00:243::/125")}

	errInjected = errors.New("injected fault")
	errConflict = apierrors.NewConflict(schema.GroupResource{}, "object", errors.New("modified"))
	errExists   = apierrors.NewAlreadyExists(schema.GroupResource{}, "object")
	errGone     = apierrors.NewNotFound(schema.GroupResource{}, "object")
)

// world is the API servers of a simulation: conditional writes, watches that lag, one fault, and a referee that sees every write.
type world struct {
	mu       sync.Mutex
	random   *rand.Rand
	version  int
	imports  []map[model.Key]*model.Import // There is one map for each cluster.
	claims   map[netip.Addr]*ledger.Claim
	records  map[model.Key]*hub.Record
	slices   map[model.Key][]*model.Slice // Only the simulation of routing has slices.
	proxied  *proxyInput                  // It is nil unless routing is simulated.
	replicas []*replica
	pending  sync.WaitGroup

	calls, faultyCall int
	fault             fault
	claimsOverwrite   bool // This is a deliberate bug, by which creating a claim is no lock.

	lifelong   map[life]netip.Addr
	lastUse    map[netip.Addr]use
	violations []string
}

// life is one family of one import, from its creation to its deletion.
type life struct {
	uid    string
	family model.Family
}

type use struct {
	service model.Key
	until   time.Time
}

// watch delivers events in order, each after a lag.
type watch[M any] chan event[M]

type event[M any] struct {
	due  time.Time
	key  model.Key
	item *M
}

func (w watch[M]) send(lag time.Duration, key model.Key, item *M) {
	w <- event[M]{time.Now().Add(lag), key, item}
}

func (w watch[M]) inform(ctx context.Context, into kube.Store[M], report func(error)) {
	report(nil)
	for {
		select {
		case next := <-w:
			time.Sleep(time.Until(next.due))
			into.Put(next.key, next.item)
		case <-ctx.Done():
			return
		}
	}
}

func (w *world) lag() time.Duration { return time.Duration(w.random.IntN(60)) * time.Millisecond }

func (w *world) nextVersion() string {
	w.version++
	return strconv.Itoa(w.version)
}

func (w *world) locked(effect func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return effect()
}

// call is one API request.
func (w *world) call(effect func() error) error {
	w.mu.Lock()
	w.calls++
	faulty, latency := w.calls == w.faultyCall, time.Duration(1+w.random.IntN(20))*time.Millisecond
	w.mu.Unlock()
	time.Sleep(latency)
	switch {
	case !faulty:
		return w.locked(effect)
	case w.fault == rejected:
	case w.fault == frozen:
		time.Sleep(simDelay)
		return w.locked(effect)
	case w.fault == unanswered:
		_ = w.locked(effect)
	case w.fault == overdue:
		w.pending.Go(func() {
			time.Sleep(simDelay)
			_ = w.locked(effect)
		})
	}
	return errInjected
}

func (w *world) putImport(cluster int, key model.Key, imp *model.Import) {
	old := w.imports[cluster][key]
	for _, family := range model.Families {
		if old == nil || !w.lifelong[life{old.UID, family}].IsValid() {
			continue
		}
		w.lastUse[w.lifelong[life{old.UID, family}]] = use{key, time.Now()}
		if imp == nil || (!accepts(imp, family) && len(family.Among(imp.Addrs)) == 0) {
			delete(w.lifelong, life{old.UID, family})
		}
	}
	w.imports[cluster][key] = imp
	if imp == nil {
		delete(w.imports[cluster], key)
	} else {
		imp.Version = w.nextVersion()
	}
	w.announce(cluster, key)
}

// announce sends an import and its slices to a cluster's replicas.
func (w *world) announce(cluster int, key model.Key) {
	for _, r := range w.replicas {
		if r.cluster == cluster {
			r.importWatch.send(w.lag(), key, assignee.Of(model.Service{Import: w.imports[cluster][key], Slices: w.slices[key]}, false))
		}
	}
}

func accepts(imp *model.Import, family model.Family) bool {
	return !imp.Headless && family.AcceptedBy(imp.Families)
}

func (w *world) putClaim(addr netip.Addr, stored *ledger.Claim) {
	w.claims[addr] = stored
	if stored == nil {
		delete(w.claims, addr)
	} else {
		stored.Version = w.nextVersion()
	}
	for _, r := range w.replicas {
		r.claimWatch.send(w.lag(), claim.Key(addr), stored)
	}
}

func (w *world) violate(format string, args ...any) {
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

// referee checks the promises at the moment that an import gains an address.
func (w *world) referee(imp *model.Import, addr netip.Addr) {
	broken := func(format string, args ...any) {
		w.violate("%s got %s: %s", imp.Key, addr, fmt.Sprintf(format, args...))
	}
	family := model.FamilyOf(addr)
	if len(family.Among(imp.Addrs)) > 0 {
		broken("it has %v already", imp.Addrs)
	}
	before := w.lifelong[life{imp.UID, family}]
	if before.IsValid() && before != addr {
		broken("it had %s", before)
	}
	last := w.lastUse[addr]
	if last.service != imp.Key && time.Since(last.until) < simQuarantine {
		broken("%s had it %s ago", last.service, time.Since(last.until))
	}
	claim := w.claims[addr]
	if simPool.Contains(addr) && (claim == nil || claim.Owner != imp.Key || claim.State == ledger.Quarantined) {
		broken("its claim is %+v", claim)
	}
	for _, imports := range w.imports {
		for key, other := range imports {
			theirs := family.Among(other.Addrs)
			if key != imp.Key && slices.Contains(other.Addrs, addr) {
				broken("%s has it", key)
			} else if key == imp.Key && len(theirs) > 0 && theirs[0] != addr {
				broken("another cluster has %v", other.Addrs)
			}
		}
	}
	w.lifelong[life{imp.UID, family}] = addr
}

// api is the world as one cluster's replicas reach it.
type api struct {
	*world
	*replica
}

func (a api) Claims(pool.Pool) kube.Informer[ledger.Claim] { return a.claimWatch.inform }

func (api) ServiceRanges() kube.Informer[[]netip.Prefix] { return make(watch[[]netip.Prefix]).inform }

func (a api) Get(_ context.Context, key model.Key) (*model.Import, error) {
	return read(a.world, func() *model.Import { return a.imports[a.cluster][key] })
}

// read is a call whose result an overdue effect must not write to.
func read[T any](w *world, look func() T) (result T, err error) {
	found := make(chan T, 1)
	err = w.call(func() error { found <- look(); return nil })
	if err == nil {
		result = <-found
	}
	return result, err
}

func (a api) SetIPs(_ context.Context, key model.Key, version string, ips []string, annotations map[string]*string) error {
	return a.call(func() error {
		old := a.imports[a.cluster][key]
		if old == nil {
			return errGone
		} else if old.Version != version {
			return errConflict
		}
		next := *old
		next.Addrs = nil
		for _, ip := range ips {
			addr := netip.MustParseAddr(ip)
			next.Addrs = append(next.Addrs, addr)
			if !slices.Contains(old.Addrs, addr) {
				a.referee(old, addr)
			}
		}
		annotate(&next, annotations)
		a.putImport(a.cluster, key, &next)
		if a.proxied != nil {
			a.proxied.importPatched(old, &next)
		}
		return nil
	})
}

// annotate reads the allocator's annotations into an import, as the source would.
func annotate(imp *model.Import, annotations map[string]*string) {
	for key, value := range annotations {
		switch text := ptr.Deref(value, ""); key {
		case marks.DerivedService:
			imp.Derived.Service = text
		case marks.DerivedAddrs:
			imp.Derived.Addrs, imp.Pooled = model.SplitAddrs(text), model.ParseAssigned(text)
		case marks.GatewayService:
			imp.Derived.ShownAs = text
		case marks.WeightedAddrs:
			imp.Weighted = model.ParseWeightedAddrs(text)
		case marks.Routing:
			imp.Routing = text
		}
	}
}

func (a api) Create(_ context.Context, claim ledger.Claim) (*ledger.Claim, error) {
	err := a.call(func() error {
		if a.claims[claim.Addr] != nil && !a.claimsOverwrite {
			return errExists
		}
		claim.UID = a.nextVersion()
		a.putClaim(claim.Addr, &claim)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &claim, nil
}

func (a api) Update(_ context.Context, claim ledger.Claim) error { return a.replace(claim, &claim) }

func (a api) Delete(_ context.Context, claim ledger.Claim) error { return a.replace(claim, nil) }

func (a api) replace(read ledger.Claim, next *ledger.Claim) error {
	return a.call(func() error {
		stored := a.claims[read.Addr]
		if stored == nil {
			return errGone
		} else if stored.Version != read.Version {
			return errConflict
		}
		a.putClaim(read.Addr, next)
		return nil
	})
}

// hubAPI is the world's records.
type hubAPI struct{ api }

func (hubAPI) Key(service model.Key) model.Key { return service }

func (h hubAPI) Records() kube.Informer[hub.Record] { return h.recordWatch.inform }

func (h hubAPI) Version(_ context.Context, service model.Key) (string, error) {
	return read(h.world, func() string { return h.versionOf(service) })
}

func (h hubAPI) versionOf(service model.Key) string {
	record := h.records[service]
	if record != nil {
		return record.Version
	}
	return ""
}

func (h hubAPI) Store(_ context.Context, record *hub.Record) error {
	return h.call(func() error {
		if h.versionOf(record.Service) != record.Version {
			return errConflict
		}
		next := new(*record)
		next.Version = h.nextVersion()
		h.records[record.Service] = next
		if len(next.Holds) == 0 {
			delete(h.records, record.Service)
			next = nil
		}
		for _, r := range h.replicas {
			r.recordWatch.send(h.lag(), record.Service, next)
		}
		return nil
	})
}

func (hubAPI) Unwatched(context.Context, model.Key) error { return kube.ErrOutdated }

// steadyHub never loses data.
type steadyHub struct{}

func (steadyHub) Quarantine() time.Duration { return simQuarantine }

func (steadyHub) CheckNew() error { return nil }

func (steadyHub) ClaimChanged(_, _ *ledger.Claim) {}
