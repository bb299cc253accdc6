package controller

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const applicationPort = 8080

// network carries the simulated members' probes and checks.
type network struct {
	mu       sync.Mutex
	random   *rand.Rand
	replicas map[netip.AddrPort]*replica
	owners   map[netip.AddrPort]string
	// cut names the member that no probe reaches or leaves.
	cut string
	// pods has the member that each exported address belongs to.
	pods map[netip.Addr]string
	// silentPods has the members whose pods answer nothing, as they are dead or a NetworkPolicy hides them.
	silentPods map[string]bool
	// excused has the members that an importer may leave out without breaking a promise.
	excused map[string]bool
}

func newNetwork(seed uint64) *network {
	return &network{
		random:     rand.New(rand.NewPCG(seed, 3)),
		replicas:   map[netip.AddrPort]*replica{},
		owners:     map[netip.AddrPort]string{},
		excused:    map[string]bool{},
		pods:       map[netip.Addr]string{},
		silentPods: map[string]bool{},
	}
}

// attach puts a member's new replica on the network, which may be nil. It keeps its address, as a restarted container does.
func (n *network) attach(m *member, number int) probes.Options {
	if n == nil || m.withoutProbes {
		return probes.Options{}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !m.addresses[number].IsValid() {
		m.addresses[number] = netip.MustParseAddrPort(fmt.Sprintf("10.9.0.%d:9154", len(n.replicas)+1))
	}
	addr, r := m.addresses[number], m.replicas[number]
	r.responder.Identify(m.id)
	n.replicas[addr] = r
	n.owners[addr] = m.id
	dial := func(ctx context.Context, _, to string) (net.Conn, error) {
		return n.dial(ctx, m.id, netip.MustParseAddrPort(to))
	}
	hostAnswers := func(ctx context.Context, to netip.AddrPort) bool { return n.reachesPod(ctx, m.id, to.Addr()) }
	return probes.Options{Address: addr, Timeout: probes.DefaultTimeout, Dial: dial, HostAnswers: hostAnswers}
}

// addPod does nothing if the network is nil.
func (n *network) addPod(m *member, addr string) {
	if n != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.pods[netip.MustParseAddr(addr)] = m.id
	}
}

func (n *network) silencePods(m *member, silent bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.silentPods[m.id] = silent
}

// reachesPod makes a handshake with a pod, and tries again after each second without an answer.
// Each packet of the first try is lost one time in twenty. Later tries lose none, since no deadline would hold under endless bad luck.
func (n *network) reachesPod(ctx context.Context, from string, pod netip.Addr) bool {
	for try := 0; ; try++ {
		n.mu.Lock()
		owner := n.pods[pod]
		lost := (try == 0 && n.random.Float64() > 0.95*0.95) || n.cut == from || n.cut == owner || n.silentPods[owner]
		n.mu.Unlock()
		if !lost || !run.Sleep(ctx, time.Second) {
			return !lost
		}
	}
}

// dial loses each of a probe's four packets one time in twenty. That is harsher than TCP, as none is sent again.
func (n *network) dial(ctx context.Context, from string, to netip.AddrPort) (net.Conn, error) {
	if to.Port() == applicationPort {
		return n.dialPod(ctx, from, to.Addr())
	}
	n.mu.Lock()
	r := n.replicas[to]
	lost := n.random.Float64() > math.Pow(0.95, 4) || n.cut == from || n.cut == n.owners[to]
	n.mu.Unlock()
	if lost || r.crashed.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	time.Sleep(20 * time.Millisecond)
	near, far := net.Pipe()
	go r.responder.Answer(far)
	return near, nil
}

func (n *network) dialPod(ctx context.Context, from string, pod netip.Addr) (net.Conn, error) {
	if !n.reachesPod(ctx, from, pod) {
		return nil, ctx.Err()
	}
	near, _ := net.Pipe()
	return near, nil
}

// cutOff takes "" to mend the network.
func (n *network) cutOff(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut = id
}

func (n *network) excuse(members ...*member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range members {
		n.excused[m.id] = true
	}
}

// refereeStates checks that a member that probes leaves out nobody who serves. The caller has the lock.
func (w *world) refereeStates(importer string, imp *mcsapi.ServiceImport) {
	if w.network == nil {
		return
	}
	w.network.mu.Lock()
	defer w.network.mu.Unlock()
	for id, state := range model.ParseMembers(imp.Annotations[marks.Members]) {
		if !w.network.excused[id] {
			w.violate("promise 7: %s took %s for %s", importer, id, state)
		}
	}
}

// terminate ends a replica as SIGTERM does.
func (r *replica) terminate() {
	r.responder.SayClosing()
	r.stop()
	time.AfterFunc(probes.Linger, r.crash)
}

// replace starts a pod with a new address in place of a member's replica.
func (w *world) replace(t *testing.T, m *member, number int) {
	t.Helper()
	m.addresses[number] = netip.AddrPort{}
	w.start(t, m, number)
}
