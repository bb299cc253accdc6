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
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

// Options say how to probe.
type Options struct {
	// Address is where this replica answers probes. A replica without an address makes no probes either.
	Address netip.AddrPort
	// Service, in the controller's namespace, has a load balancer or node ports that are published in place of the replicas'.
	Service string
	// Timeout is how long a member may fail to answer. MemberTimeout is how long that is excused after its controllers have shut down.
	Timeout, MemberTimeout time.Duration
	Dial                   Dial
	// HostAnswers is the function of that name, except in a simulation.
	HostAnswers func(context.Context, netip.AddrPort) bool
}

// MayConnectTo keeps a controller that answers probes on loopback, as those of the demo do, from connecting to any other network.
// It also keeps another member from directing a pod's connections at the pod itself.
func (o Options) MayConnectTo(addr netip.Addr) bool {
	return addr.IsLoopback() == o.Address.Addr().IsLoopback()
}

// Prober probes each member that publishes addresses.
type Prober struct {
	options Options
	// changed is called with the mutex held, so it must not call the prober.
	changed func(member string, reach model.Reachability)

	mu      sync.Mutex
	targets map[string]*target
	// samples is nil until this replica has chosen the members' pods itself.
	samples map[string][]netip.Addr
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
	addrs := usable(published, p.options)
	p.update(member, func(t *target) {
		if !slices.Equal(addrs, t.Addrs) {
			t.sinceProbe = firstInterval
		}
		t.Addrs = addrs
		t.fromHub = true
		// The Lease now tells whether the controllers are back, so the member is judged as one that has never answered.
		if t.Reach == model.Unprobed {
			t.ClosingSince = time.Time{}
		}
	})
}

// Sample chooses the pods that stand for each member, from those that this cluster has imported.
// Behind a load balancer it chooses none, since the clusters' pods then cannot reach one another and may have the same addresses.
func (p *Prober) Sample(all []*imported.Slice) {
	own := p.options.Address.Addr()
	if !p.IsOn() || p.options.Service != "" || own.IsLoopback() {
		return
	}
	samples := samplePods(all, model.FamilyOf(own))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.samples = samples
}

// Adopt takes what another replica has found.
func (p *Prober) Adopt(member string, record clusterstate.Probe) {
	if record.Reach != model.Reachable && record.Reach != model.Unreachable {
		record.Reach = model.Unprobed
	}
	p.update(member, func(t *target) {
		if t.fromHub {
			record.Addrs = t.Addrs
		}
		*t = target{Probe: record, fromHub: t.fromHub, sample: record.Pods}
		if t.Reach != model.Reachable {
			t.silence = p.options.Timeout
		}
		if t.Reach != model.Reachable || t.OnlyPods {
			t.controllerSilence = p.options.Timeout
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
		for member, due := range p.advance(stalled) {
			for _, addr := range due.controllers {
				probing.Go(func() { p.probeController(ctx, member, addr) })
			}
			for _, pod := range due.pods {
				probing.Go(func() { p.probePod(ctx, member, pod) })
			}
		}
	}
}

// advance passes one tick, and returns the probes to make now.
func (p *Prober) advance(stalled bool) map[string]round {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := map[string]round{}
	for member := range p.targets {
		p.change(member, func(t *target) {
			if p.samples != nil {
				t.setSample(p.samples[member])
			}
			if stalled {
				t.resume()
			} else {
				t.advance(p.options)
			}
			due[member] = t.due(p.options.Timeout)
		})
	}
	return due
}

// probePod connects to this replica's own probe port at a pod's address, so that no member can direct it at an application's port.
func (p *Prober) probePod(ctx context.Context, member string, pod netip.Addr) {
	ctx, cancel := context.WithTimeout(ctx, p.options.Timeout)
	defer cancel()
	answered := p.options.HostAnswers(ctx, netip.AddrPortFrom(pod, p.options.Address.Port()))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.change(member, func(t *target) { t.podProbed(pod, answered) })
}

func (p *Prober) probeController(ctx context.Context, member string, addr netip.AddrPort) {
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
			t.controllerAnswered(addr, roundTrip, answer.closing)
		case t.Reach == model.Unprobed || t.controllerSilence > interval:
			t.Failure = fmt.Sprintf("%s: %v", addr, err)
		}
	})
}
