package probes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

// Options say how to probe.
type Options struct {
	// Address is where this replica answers probes. A replica without an address makes no probes either.
	Address netip.AddrPort
	// Service, in the controller's namespace, has a load balancer whose addresses are published in place of the replicas'.
	Service string
	Timeout time.Duration
	Dial    Dial
}

// Prober probes each member that publishes addresses.
type Prober struct {
	options Options
	// changed is called with the mutex held, so it must not call the prober.
	changed func(member string, reach model.Reachability)

	mu      sync.Mutex
	targets map[string]*target
}

// NewProber returns a prober that knows no member. It calls changed whenever a member becomes reachable, unreachable or unprobed.
func NewProber(options Options, changed func(member string, reach model.Reachability)) *Prober {
	return &Prober{options: options, changed: changed, targets: map[string]*target{}}
}

// IsOn reports whether this replica makes probes.
func (p *Prober) IsOn() bool { return p.options.Address.IsValid() }

// update changes a member's target, which it adds if there is none.
func (p *Prober) update(member string, change func(*target)) {
	if !p.IsOn() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.targets[member] == nil {
		p.targets[member] = &target{Probe: clusterstate.Probe{Reach: model.Unprobed}}
	}
	p.change(member, change)
}

// change edits a member's target, unless the member has been forgotten. The caller holds the mutex.
func (p *Prober) change(member string, change func(*target)) {
	t := p.targets[member]
	if t == nil {
		return
	}
	before := t.Reach
	change(t)
	if t.Reach != before {
		p.changed(member, t.Reach)
	}
}

// Publish takes the addresses on a member's Lease.
func (p *Prober) Publish(member string, published []string) {
	addrs := usable(published, p.options.Address.Addr().IsLoopback())
	p.update(member, func(t *target) {
		if !slices.Equal(addrs, t.Addrs) {
			t.sinceProbe = firstInterval
		}
		t.Addrs = addrs
		t.fromHub = true
	})
}

// Adopt takes what another replica has found.
func (p *Prober) Adopt(member string, record clusterstate.Probe) {
	if record.Reach != model.Reachable && record.Reach != model.Unreachable {
		record.Reach = model.Unprobed
	}
	// The saved time is by the other replica's clock, so it starts again now.
	if !record.ClosingSince.IsZero() {
		record.ClosingSince = time.Now()
	}
	p.update(member, func(t *target) {
		if t.fromHub {
			record.Addrs = t.Addrs
		}
		*t = target{Probe: record, fromHub: t.fromHub}
		if t.Reach == model.Unreachable {
			t.silence = p.options.Timeout
		}
	})
}

// Forget stops probing a member.
func (p *Prober) Forget(member string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.targets, member)
}

// Records returns what is known of each member.
func (p *Prober) Records() map[string]clusterstate.Probe {
	p.mu.Lock()
	defer p.mu.Unlock()
	records := make(map[string]clusterstate.Probe, len(p.targets))
	for member, t := range p.targets {
		records[member] = t.Probe
	}
	return records
}

// Run probes whenever this replica leads, until ctx ends.
func (p *Prober) Run(ctx context.Context, leading func() bool) {
	var probing sync.WaitGroup
	defer probing.Wait()
	var lastTick time.Time
	for p.IsOn() && run.Sleep(ctx, tick) {
		if !leading() {
			continue
		}
		// A prober that was paused or starved may have missed answers that came in time.
		stalled := time.Since(lastTick) > 2*tick
		lastTick = time.Now()
		for member, addrs := range p.advance(stalled) {
			for _, addr := range addrs {
				probing.Go(func() { p.probe(ctx, member, addr) })
			}
		}
	}
}

// advance passes one tick, and returns the addresses to probe now.
func (p *Prober) advance(stalled bool) map[string][]netip.AddrPort {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := map[string][]netip.AddrPort{}
	for member := range p.targets {
		p.change(member, func(t *target) {
			if stalled {
				t.resume()
			} else {
				t.advance(p.options.Timeout)
			}
			due[member] = t.due(p.options.Timeout)
		})
	}
	return due
}

func (p *Prober) probe(ctx context.Context, member string, addr netip.AddrPort) {
	ctx, cancel := context.WithTimeout(ctx, p.options.Timeout)
	defer cancel()
	sent := time.Now()
	answer, err := ask(ctx, p.options.Dial, addr)
	// A probe takes two round trips: the handshake and the request.
	const roundTrips = 2
	roundTrip := time.Since(sent) / roundTrips
	if err == nil && answer.member != member {
		err = fmt.Errorf("the reply is from %s", model.Quote(answer.member))
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("no reply")
	}
	if failed, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		// The inner error lacks the addresses, of which the local one differs each time.
		err = failed.Err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.change(member, func(t *target) {
		switch {
		case err == nil:
			t.answered(addr, sent, roundTrip, answer.closing)
		case t.Reach == model.Unprobed || t.silence > interval:
			t.Failure = fmt.Sprintf("%s: %v", addr, err)
		}
	})
}
