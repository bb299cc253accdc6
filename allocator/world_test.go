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

	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type fault int

const (
	rejected   fault = iota // the call does nothing, and fails
	unanswered              // it takes effect, and fails
	frozen                  // its caller stalls before it is sent
	overdue                 // it fails now, and takes effect later
	faultKinds
)

const (
	simQuarantine = 2 * time.Second
	simDelay      = 3 * simQuarantine // so that a stalled write could land after its address has been reused
)

var (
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
	imports  []map[model.Key]*model.Import // by cluster
	claims   map[netip.Addr]*ledger.Claim
	records  map[model.Key]*ledger.Record
	replicas []*replica
	pending  sync.WaitGroup

	calls, faultyCall int
	fault             fault
	claimsOverwrite   bool // the deliberate bug: creating a claim is no lock

	lifelong   map[string]netip.Addr // by import UID
	lastUse    map[netip.Addr]use
	violations []string
}

type use struct {
	service model.Key
	until   time.Time
}

// watch delivers events in order, each after a lag.
type watch chan func()

func (w watch) run(ctx context.Context) {
	for {
		select {
		case deliver := <-w:
			deliver()
		case <-ctx.Done():
			return
		}
	}
}

func (w *world) notify(to watch, deliver func()) {
	due := time.Now().Add(time.Duration(w.random.IntN(60)) * time.Millisecond)
	to <- func() {
		time.Sleep(time.Until(due))
		deliver()
	}
}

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
	if old := w.imports[cluster][key]; old != nil && w.lifelong[old.UID].IsValid() {
		w.lastUse[w.lifelong[old.UID]] = use{key, time.Now()}
		if imp == nil || (imp.Headless && len(imp.Addrs) == 0) {
			delete(w.lifelong, old.UID)
		}
	}
	if w.imports[cluster][key] = imp; imp == nil {
		delete(w.imports[cluster], key)
	} else {
		imp.Version = w.nextVersion()
	}
	for _, r := range w.replicas {
		if r.cluster == cluster {
			w.notify(r.importWatch, func() { r.imports.Put(key, tenantOf(model.Service{Import: imp}, false)) })
		}
	}
}

func (w *world) putClaim(addr netip.Addr, claim *ledger.Claim) {
	if w.claims[addr] = claim; claim == nil {
		delete(w.claims, addr)
	} else {
		claim.Version = w.nextVersion()
	}
	for _, r := range w.replicas {
		w.notify(r.claimWatch, func() { r.keeper.claims.Put(claimKey(addr), claim) })
	}
}

// referee checks the promises at the moment that an import gains an address.
func (w *world) referee(imp *model.Import, addr netip.Addr) {
	broken := func(format string, args ...any) {
		w.violations = append(w.violations, fmt.Sprintf("%s got %s: ", imp.Key, addr)+fmt.Sprintf(format, args...))
	}
	if len(imp.Addrs) > 0 {
		broken("it has %v already", imp.Addrs)
	}
	if before := w.lifelong[imp.UID]; before.IsValid() && before != addr {
		broken("it had %s", before)
	}
	if last := w.lastUse[addr]; last.service != imp.Key && time.Since(last.until) < simQuarantine {
		broken("%s had it %s ago", last.service, time.Since(last.until))
	}
	if claim := w.claims[addr]; claim == nil || claim.Owner != imp.Key || claim.State == ledger.Resting {
		broken("its claim is %+v", claim)
	}
	for _, imports := range w.imports {
		for key, other := range imports {
			if key != imp.Key && slices.Contains(other.Addrs, addr) {
				broken("%s has it", key)
			} else if key == imp.Key && len(other.Addrs) > 0 && other.Addrs[0] != addr {
				broken("another cluster has %v", other.Addrs)
			}
		}
	}
	w.lifelong[imp.UID] = addr
}

// api is the world as one cluster's replicas reach it.
type api struct {
	*world
	cluster int
}

func (a api) get(_ context.Context, key model.Key) (*model.Import, error) {
	return read(a.world, func() *model.Import { return a.imports[a.cluster][key] })
}

// read is a call whose result an overdue effect must not write to.
func read[T any](w *world, look func() T) (result T, err error) {
	found := make(chan T, 1)
	if err = w.call(func() error { found <- look(); return nil }); err == nil {
		result = <-found
	}
	return result, err
}

func (a api) setIPs(_ context.Context, key model.Key, version string, ips []string, _ map[string]*string) error {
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
			if next.Addrs = append(next.Addrs, addr); !slices.Contains(old.Addrs, addr) {
				a.referee(old, addr)
			}
		}
		a.putImport(a.cluster, key, &next)
		return nil
	})
}

func (a api) create(_ context.Context, claim ledger.Claim) (*ledger.Claim, error) {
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

func (a api) update(_ context.Context, claim ledger.Claim) error { return a.replace(claim, &claim) }

func (a api) remove(_ context.Context, claim ledger.Claim) error { return a.replace(claim, nil) }

func (a api) replace(read ledger.Claim, next *ledger.Claim) error {
	return a.call(func() error {
		if stored := a.claims[read.Addr]; stored == nil {
			return errGone
		} else if stored.Version != read.Version {
			return errConflict
		}
		a.putClaim(read.Addr, next)
		return nil
	})
}

// hubAPI is the world's records.
type hubAPI struct{ *world }

func (h hubAPI) version(_ context.Context, service model.Key) (string, error) {
	return read(h.world, func() string { return h.versionOf(service) })
}

func (h hubAPI) versionOf(service model.Key) string {
	if record := h.records[service]; record != nil {
		return record.Version
	}
	return ""
}

func (h hubAPI) store(_ context.Context, record *ledger.Record) error {
	return h.call(func() error {
		if h.versionOf(record.Service) != record.Version {
			return errConflict
		}
		next := new(*record)
		next.Version = h.nextVersion()
		if h.records[record.Service] = next; len(next.Holds) == 0 {
			delete(h.records, record.Service)
			next = nil
		}
		for _, r := range h.replicas {
			h.notify(r.recordWatch, func() { r.records.Put(r.records.keyOf(record.Service), next) })
		}
		return nil
	})
}
