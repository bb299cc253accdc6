package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/namespaces"
	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func TestMain(m *testing.M) {
	// One of the default handlers sleeps by a process-wide clock, which virtual time confuses.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

const (
	// settleTime is long enough for a Lease to run out, and for an inventory to follow.
	settleTime = 45 * time.Second
	// foreign is a service that foreignHolder has another party's import of.
	foreign       = "c"
	foreignHolder = "one"
)

var services = []string{"a", "b", foreign}

// world is a hub and three members, each with two replicas of the real controller.
type world struct {
	hub *apiServer
	// members loses a member that is forgotten, and byID keeps it.
	members []*member
	byID    map[string]*member
	running sync.WaitGroup

	intercept atomic.Pointer[interceptor]
	// network is nil unless the members probe one another.
	network *network

	mu sync.Mutex
	// random chooses the latency of each request.
	random *rand.Rand
	// withdrawn has the addresses and exportIDs that their members have withdrawn.
	withdrawn map[string]bool
	// madeFrom has the exportID that each part of an import was last made from.
	madeFrom map[importPart]string
	// writes counts each member's writes, apart from those of Leases, Events and the cluster state.
	writes map[string]int
	// drains has the operator's latest order for each member.
	drains        map[string]hub.Drain
	syncWrites    map[syncID]int
	importWritten map[importOf]time.Time
	// departed is the ID of the member that has been forgotten, if any.
	departed   string
	reached    map[situation]bool
	violations []string
}

// interceptor may answer a request in the hub's stead.
type interceptor func(*http.Request) *http.Response

type member struct {
	*apiServer
	id       string
	replicas [2]*replica
	// partitioned is true while the member cannot reach the hub.
	partitioned atomic.Bool
	// serverDown is true while the member's own API server is down.
	serverDown atomic.Bool
	network    *network
	// frozenUntil is the time until which the member's API server refuses to change imports.
	frozenUntil atomic.Int64
	exports     map[string]*offered
	// withoutProbes is true if the member neither makes nor answers probes.
	withoutProbes bool
	addresses     [2]netip.AddrPort
	properties    map[string]string
	// limit is the member's --member-limit, if that is not 1 MiB.
	limit int
}

// offered is what the script has made a member export.
type offered struct {
	created  time.Time
	headless bool
	port     int32
	// addrs has one address for each slice.
	addrs map[int]string
}

type replica struct {
	crash       func()
	stop        func()
	responder   probes.Responder
	crashed     atomic.Bool
	pausedUntil atomic.Int64
	// behind is true while the replica's watch of the cluster's own slices delivers nothing.
	behind atomic.Bool
}

// link is one replica's way to one API server.
type link struct {
	*world
	from    *member
	replica *replica
	to      *apiServer
}

// gate delays a request or an event, for long if the replica is paused, and then says whether it gets through.
func (l link) gate(ctx context.Context) error {
	l.mu.Lock()
	latency := time.Duration(1+l.random.IntN(40)) * time.Millisecond
	l.mu.Unlock()
	run.Sleep(ctx, latency+max(0, time.Until(time.Unix(0, l.replica.pausedUntil.Load()))))
	if l.replica.crashed.Load() || (l.to == l.hub && l.from.partitioned.Load()) || (l.to != l.hub && l.from.serverDown.Load()) {
		return errors.New("unreachable")
	}
	return ctx.Err()
}

func (l link) RoundTrip(r *http.Request) (*http.Response, error) {
	epoch := l.to.currentEpoch()
	if err := l.gate(r.Context()); err != nil {
		return nil, err
	}
	if l.to.currentEpoch() != epoch {
		return nil, errors.New("no connection outlives a restore")
	}
	if r.Method != http.MethodGet {
		if strings.Contains(r.URL.Path, "/serviceimports") && time.Now().UnixNano() < l.from.frozenUntil.Load() {
			return refusal(apierrors.NewServiceUnavailable("frozen")), nil
		}
		l.countSyncWrite(r)
	}
	intercept := l.intercept.Load()
	if intercept != nil && l.to == l.hub {
		response := (*intercept)(r)
		if response != nil || r.Context().Err() != nil {
			return response, r.Context().Err()
		}
	}
	if r.URL.Query().Get("labelSelector") == export.NotImported {
		return l.to.serve(l.from.id, r, l.laggingGate), nil
	}
	return l.to.serve(l.from.id, r, l.gate), nil
}

// syncID tells one sync's requests from another's, by the deadline that they share.
type syncID struct {
	replica  *replica
	deadline time.Time
}

// countSyncWrite counts the writes of slices and hub objects, which are those that fill a batch.
func (l link) countSyncWrite(r *http.Request) {
	var full situation
	switch {
	case strings.Contains(r.URL.Path, "/configmaps") && l.to == l.hub:
		full = fullExportBatch
	case strings.Contains(r.URL.Path, "/endpointslices"):
		full = fullImportBatch
	default:
		return
	}
	deadline, _ := r.Context().Deadline()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.syncWrites[syncID{l.replica, deadline}]++
	if l.syncWrites[syncID{l.replica, deadline}] == reconcile.BatchSize {
		l.reached[full] = true
	}
}

func (l link) laggingGate(ctx context.Context) error {
	for l.replica.behind.Load() && run.Sleep(ctx, time.Second) {
		continue
	}
	return l.gate(ctx)
}

func (w *world) start(t *testing.T, m *member, number int) {
	t.Helper()
	ctx, stop := context.WithCancel(logr.NewContext(t.Context(), logr.Discard()))
	r := &replica{stop: stop}
	r.crash = func() {
		r.crashed.Store(true)
		stop()
	}
	m.replicas[number] = r
	connect := func(to *apiServer) *kube.Client {
		client, err := kube.NewClient(&rest.Config{Host: "http://simulated"}, &http.Client{Transport: link{w, m, r, to}}, "default")
		if err != nil {
			t.Fatal(err)
		}
		return client
	}
	controller := New(Options{
		MemberLimit:   cmp.Or(m.limit, 1<<20),
		ClusterID:     m.id,
		MemberTimeout: hub.DefaultTimeout,
		Probes:        w.network.attach(m, number),
		Checks:        w.network != nil && !m.withoutProbes,
		Properties:    m.properties,
		Cluster:       connect(m.apiServer),
		Hub:           connect(w.hub),
		Namespaces:    namespaces.Policy{Selector: labels.Everything()},
	})
	w.running.Go(func() { controller.Run(ctx) })
}

func (w *world) restart(t *testing.T, m *member) {
	t.Helper()
	for number, r := range m.replicas {
		r.crash()
		w.start(t, m, number)
	}
}

func (w *world) violate(format string, args ...any) {
	w.violations = append(w.violations, time.Now().Format("04:05 ")+fmt.Sprintf(format, args...))
}

func typed[T any](from object) *T {
	into := new(T)
	if from != nil {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(from.Object, into)
	}
	return into
}

func (w *world) refereeHub(writer, resource string, old, next object) {
	if writer == operator {
		return
	}
	imports := w.byID[writer].list("serviceimports")
	w.mu.Lock()
	defer w.mu.Unlock()
	name := kube.Present(old, next)[0].GetName()
	if !strings.HasSuffix(name, "."+writer) {
		w.violate("promise 2: %s wrote the hub's %s", writer, name)
	}
	if resource != "leases" {
		w.writes[writer]++
	} else if next != nil {
		w.refereeReport(reportOn(old), reportOn(next), imports)
	}
}

func (w *world) refereeMember(writer, resource string, old, next object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	written := kube.Present(old, next)[0]
	if resource == "leases" || resource == "events" || written.GetName() == marks.ClusterState {
		return
	}
	w.writes[writer]++
	ours := written.GetLabels()[marks.ManagedBy] == marks.Controller
	switch resource {
	case "serviceexports":
	case "serviceimports":
		before, after := typed[mcsapi.ServiceImport](old), typed[mcsapi.ServiceImport](next)
		if !ours || (next != nil && !slices.Equal(before.Spec.IPs, after.Spec.IPs)) {
			w.violate("promise 5: %s changed the import %s, or its spec.ips", writer, written.GetName())
		}
		for _, cluster := range before.Status.Clusters {
			if !slices.Contains(after.Status.Clusters, cluster) && !w.withdrawn[w.madeFrom[importPart{writer, before.Name, cluster.Cluster}]] {
				w.violate("promise 3: %s dropped %s from the import %s", writer, cluster.Cluster, before.Name)
			}
		}
		w.noteExports(writer, after)
		w.refereeStates(writer, after)
		w.importWritten[importOf{writer, written.GetName()}] = time.Now()
		departed := mcsapi.ClusterStatus{Cluster: w.departed}
		if slices.Contains(before.Status.Clusters, departed) && !slices.Contains(after.Status.Clusters, departed) {
			w.reached[departureApplied] = true
		}
	case "endpointslices":
		if !ours {
			w.violate("promise 5: %s changed the slice %s", writer, written.GetName())
		}
		for _, endpoint := range typed[discoveryv1.EndpointSlice](old).Endpoints {
			stays := slices.ContainsFunc(typed[discoveryv1.EndpointSlice](next).Endpoints, func(e discoveryv1.Endpoint) bool {
				return e.Addresses[0] == endpoint.Addresses[0]
			})
			if !stays && !w.withdrawn[endpoint.Addresses[0]] {
				w.violate("promise 3: %s dropped %s from %s", writer, endpoint.Addresses[0], written.GetName())
			}
		}
	default:
		w.violate("promise 5: %s wrote %s", writer, resource)
	}
}

// importOf is one member's import.
type importOf struct{ importer, service string }

// importPart is one exporter's part in one member's import.
type importPart struct{ importer, service, exporter string }

// exportID tells an export from an earlier one of its name, so that withdrawing that one excuses nothing later.
func exportID(member, service string, created int64) string {
	return fmt.Sprint(member, "/", service, "/", created)
}

func (w *world) noteExports(importer string, imp *mcsapi.ServiceImport) {
	var memory struct {
		Members []struct {
			ID      string
			Created int64
		}
	}
	// A deleted import has no annotation, and so no exports.
	_ = json.Unmarshal([]byte(imp.Annotations[marks.Exports]), &memory)
	for _, exporter := range memory.Members {
		w.madeFrom[importPart{importer, imp.Name, exporter.ID}] = exportID(exporter.ID, imp.Name, exporter.Created)
	}
}

// allowRemoval tells the referee that a member has given its word. An address is never used twice.
func (w *world) allowRemoval(what ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, one := range what {
		w.withdrawn[one] = true
	}
}

func (w *world) allowWithdrawal(m *member, name string, export *offered) {
	w.allowRemoval(slices.Collect(maps.Values(export.addrs))...)
	w.allowRemoval(exportID(m.id, name, export.created.Unix()))
}

func (w *world) withdraw(m *member, name string) {
	w.allowWithdrawal(m, name, m.exports[name])
	m.set("serviceexports", name, nil)
	for part := range m.exports[name].addrs {
		m.setSlice(name, part, "")
	}
	delete(m.exports, name)
}

// edit does one of the things that users do to an export.
func (w *world) edit(script *rand.Rand, m *member, step int) {
	name := services[script.IntN(len(services))]
	export := m.exports[name]
	part := script.IntN(2)
	choice := script.IntN(6)
	switch {
	case export == nil:
		m.export(name, part, fmt.Sprintf("10.0.0.%d", step))
	case choice == 0:
		w.withdraw(m, name)
	case choice == 1:
		export.headless = script.IntN(2) == 0
		export.port = 80 + script.Int32N(2)
		m.setService(name)
	case choice == 2:
		w.allowRemoval(export.addrs[part])
		m.setSlice(name, part, "")
	default:
		w.allowRemoval(export.addrs[part])
		m.setSlice(name, part, fmt.Sprintf("10.0.0.%d", step))
	}
}

func (m *member) export(name string, part int, addr string) {
	m.exports[name] = &offered{created: time.Now().Truncate(time.Second), port: 80, addrs: map[int]string{}}
	m.setSlice(name, part, addr)
	m.setService(name)
	m.set("serviceexports", name, &mcsapi.ServiceExport{})
}

// largeService is a number of slices that no sync can write.
const largeService = reconcile.BatchSize + 5

// enlarge adds slices to the export a, all at once. It leaves those that edit changes alone.
func (m *member) enlarge(slices int) {
	for part := 2; part < 2+slices; part++ {
		m.setSlice("a", part, fmt.Sprintf("10.1.0.%d", part))
	}
}

// allocate gives each import an address, as the plugin would.
func (m *member) allocate() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, stored := range m.objects {
		if key.resource == "serviceimports" {
			assigned := stored.DeepCopy()
			_ = unstructured.SetNestedStringSlice(assigned.Object, []string{"192.0.2.1"}, "spec", "ips")
			m.put(key, assigned)
		}
	}
}

func (m *member) setService(name string) {
	service := &corev1.Service{}
	service.Spec.Ports = []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: m.exports[name].port}}
	if m.exports[name].headless {
		service.Spec.ClusterIP = corev1.ClusterIPNone
	}
	m.set("services", name, service)
}

// setSlice deletes the slice if addr is "". Only addr counts for what is due, and not any further ones.
func (m *member) setSlice(name string, part int, addr string, further ...string) {
	if addr == "" {
		delete(m.exports[name].addrs, part)
		m.set("endpointslices", fmt.Sprint(name, part), nil)
		return
	}
	m.exports[name].addrs[part] = addr
	var endpoints []discoveryv1.Endpoint
	for _, one := range append([]string{addr}, further...) {
		m.network.addPod(m, one)
		endpoints = append(endpoints, discoveryv1.Endpoint{Addresses: []string{one}, NodeName: new("node")})
	}
	m.set("endpointslices", fmt.Sprint(name, part), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(applicationPort))}},
		Endpoints:   endpoints,
	})
}

// imported describes a member's imports and their endpoints, a line each.
func (m *member) imported() (lines []string) {
	for _, stored := range m.list("serviceimports") {
		imp := typed[mcsapi.ServiceImport](stored)
		if imp.Labels[marks.ManagedBy] == marks.Controller {
			lines = append(lines, fmt.Sprintln(imp.Name, imp.Spec.Type, imp.Spec.Ports[0].Port, imp.Status.Clusters)+imp.Annotations[marks.Members])
		}
	}
	for _, stored := range m.list("endpointslices") {
		slice := typed[discoveryv1.EndpointSlice](stored)
		service, cluster := slice.Labels[mcsapi.LabelServiceName], slice.Labels[mcsapi.LabelSourceCluster]
		if service != "" {
			lines = append(lines, fmt.Sprintln(service, cluster, slice.Endpoints[0].Addresses[0], len(slice.Ports)))
		}
	}
	return slices.Sorted(slices.Values(lines))
}

// due works out from the script alone what imported should give.
func (w *world) due(in *member) (lines []string) {
	for _, name := range services {
		exporters := slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return m.exports[name] == nil })
		if len(exporters) == 0 || (name == foreign && in.id == foreignHolder) {
			continue
		}
		byAge := func(a, b *member) int { return a.exports[name].created.Compare(b.exports[name].created) }
		winner := slices.MinFunc(exporters, byAge).exports[name]
		var clusters []mcsapi.ClusterStatus
		var drained []string
		for _, m := range exporters {
			if w.drains[m.id].Drained {
				drained = append(drained, m.id+"=drained")
			}
			clusters = append(clusters, mcsapi.ClusterStatus{Cluster: m.id})
			ports := map[bool]int{true: 1}[m.exports[name].port == winner.port]
			for _, addr := range m.exports[name].addrs {
				lines = append(lines, fmt.Sprintln(name, m.id, addr, ports))
			}
		}
		kind := map[bool]mcsapi.ServiceImportType{true: mcsapi.Headless, false: mcsapi.ClusterSetIP}[winner.headless]
		lines = append(lines, fmt.Sprintln(name, kind, winner.port, clusters)+strings.Join(drained, ","))
	}
	return slices.Sorted(slices.Values(lines))
}

// ownEndpoints keeps the lines about a member's own endpoints, less their ports, which depend on the other members.
func ownEndpoints(m *member, lines []string) (own []string) {
	for _, line := range lines {
		fields := strings.Fields(line)
		if fields[1] == m.id {
			own = append(own, fields[0]+" "+fields[2])
		}
	}
	return own
}

func (w *world) expect(promise string, m *member, got, want []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(got, want) {
		w.violate("%s: %s has %q, want %q", promise, m.id, got, want)
	}
}

func (w *world) countWrites(by ...*member) (count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range by {
		count += w.writes[m.id]
	}
	return count
}

// newWorld takes a network only for members that probe.
func newWorld(t *testing.T, seed uint64, probed *network) *world {
	t.Helper()
	w := &world{
		network:       probed,
		hub:           newAPIServer(),
		random:        rand.New(rand.NewPCG(seed, 1)),
		withdrawn:     map[string]bool{},
		madeFrom:      map[importPart]string{},
		writes:        map[string]int{},
		byID:          map[string]*member{},
		drains:        map[string]hub.Drain{},
		syncWrites:    map[syncID]int{},
		importWritten: map[importOf]time.Time{},
		reached:       map[situation]bool{},
	}
	t.Cleanup(func() {
		w.running.Wait()
		// Some of client-go's goroutines outlive their contexts.
		time.Sleep(time.Minute)
	})
	w.hub.referee = w.refereeHub
	for _, id := range []string{"one", "three", "two"} {
		m := &member{apiServer: newAPIServer(), id: id, network: probed, exports: map[string]*offered{}}
		m.referee = w.refereeMember
		m.set("namespaces", "default", &corev1.Namespace{})
		w.members = append(w.members, m)
		w.byID[id] = m
	}
	w.byID[foreignHolder].set("serviceimports", foreign, &mcsapi.ServiceImport{Spec: mcsapi.ServiceImportSpec{IPs: []string{"192.0.2.1"}}})
	for _, m := range w.members {
		w.start(t, m, 0)
		w.start(t, m, 1)
	}
	return w
}

func (w *world) emptyHub() {
	for _, resource := range []string{"configmaps", "leases"} {
		for _, stored := range w.hub.list(resource) {
			w.hub.set(resource, stored.GetName(), nil)
		}
	}
}

func (m *member) freezeImports(duration time.Duration) {
	m.frozenUntil.Store(time.Now().Add(duration).UnixNano())
}

// play mixes users' edits and drains with faults. At one step it calls rare, which is for what is costly or cannot be undone.
func (w *world) play(t *testing.T, script *rand.Rand, rare func(*member)) {
	t.Helper()
	restore := w.hub.backUp()
	rareStep := 20 + script.IntN(30)
	for step := 1; step <= 60; step++ {
		if step == rareStep {
			rare(w.members[script.IntN(len(w.members))])
		}
		m := w.members[script.IntN(len(w.members))]
		switch script.IntN(20) {
		case 0:
			w.restart(t, m)
		case 1:
			m.replicas[script.IntN(2)].pausedUntil.Store(time.Now().Add(time.Duration(script.IntN(20)) * time.Second).UnixNano())
		case 2:
			m.partitioned.Store(!m.partitioned.Load())
		case 3:
			restore = w.hub.backUp()
		case 4:
			restore()
		case 5:
			w.emptyHub()
		case 6, 7:
			m.allocate()
		case 8, 9:
			w.members[script.IntN(len(w.members))].freezeImports(time.Duration(script.IntN(5)) * time.Second)
			w.setDrained(t, m, !w.drains[m.id].Drained)
		default:
			w.edit(script, m, step)
		}
		time.Sleep(time.Duration(script.IntN(3)*script.IntN(1500)) * time.Millisecond)
	}
}

// simulate returns the world, with the ways in which the controllers broke their promises.
// meddle, if not nil, is called once they should be at rest.
func simulate(t *testing.T, seed uint64, meddle func(*world)) (w *world) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed, nil)
		script := rand.New(rand.NewPCG(seed, 2))
		w.play(t, script, func(m *member) {
			switch seed % 6 {
			case 0:
				if m.exports["a"] == nil {
					m.export("a", 0, "10.1.0.0")
				}
				m.enlarge(largeService)
			case 2, 4:
				w.forget(t, m)
			}
		})

		alone := w.members[script.IntN(len(w.members))]
		alone.partitioned.Store(true)
		w.restart(t, alone)
		w.edit(script, alone, 100)
		time.Sleep(settleTime)
		w.expect("promise 4", alone, ownEndpoints(alone, alone.imported()), ownEndpoints(alone, w.due(alone)))

		for _, m := range w.members {
			m.partitioned.Store(false)
		}
		time.Sleep(settleTime / 3)
		w.repeatCommands(t)
		time.Sleep(settleTime * 2 / 3)
		for _, m := range w.members {
			w.expect("promise 1", m, m.imported(), w.due(m))
			w.expectDrainsReported(m)
		}

		time.Sleep(kube.TerminatingTime / 2) // The endpoints that the last drain has left out must stop serving first.
		writes := w.countWrites(w.members...)
		if meddle != nil {
			meddle(w)
		}
		for _, m := range w.members {
			w.restart(t, m)
		}
		time.Sleep(settleTime / 2)
		w.expect("promise 6", alone, []string{fmt.Sprint(w.countWrites(w.members...)-writes, " writes")}, []string{"0 writes"})
	})
	return w
}

// situation is something that the seeds must bring about, or the checks on it would pass for nothing.
type situation string

const (
	drainReported    situation = "a member reports a drain that changes one of its imports"
	undrainReported  situation = "a member reports the end of one"
	departureApplied situation = "an import loses a member that is forgotten"
	fullExportBatch  situation = "a sync of an export fills its batch"
	fullImportBatch  situation = "a sync of an import fills its batch"
)

var situations = []situation{drainReported, undrainReported, departureApplied, fullExportBatch, fullImportBatch}

// TestPromises checks the promises of docs/controller.md, with enough seeds to bring about every situation. `make fuzz` tries more.
func TestPromises(t *testing.T) {
	t.Parallel()
	worlds := make([]*world, 5)
	for seed := range worlds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			worlds[seed] = simulate(t, uint64(seed), nil)
			worlds[seed].expectNoViolations(t)
		})
	}
	t.Cleanup(func() {
		// The situations cannot be checked if only some of the seeds were run.
		if slices.Contains(worlds, nil) {
			return
		}
		for _, wanted := range situations {
			if !slices.ContainsFunc(worlds, func(w *world) bool { return w.reached[wanted] }) {
				t.Errorf("in no seed is it so that %s", wanted)
			}
		}
	})
}

// FuzzPromises tries other seeds.
func FuzzPromises(f *testing.F) {
	f.Fuzz(func(t *testing.T, seed uint64) { simulate(t, seed, nil).expectNoViolations(t) })
}

func (w *world) expectNoViolations(t *testing.T) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, violation := range w.violations {
		t.Error(violation)
	}
}

func TestTheRefereeCatchesAControllerThatHasLostItsMemory(t *testing.T) {
	t.Parallel()
	w := simulate(t, 1, func(w *world) {
		m := w.members[1]
		m.partitioned.Store(true)
		m.crash()
		for _, stored := range m.list("serviceimports") {
			forgetful := stored.DeepCopy()
			forgetful.SetAnnotations(nil)
			m.set("serviceimports", stored.GetName(), forgetful)
		}
	})
	if !strings.Contains(strings.Join(w.violations, "\n"), "promise 3") {
		t.Errorf("got %q", w.violations)
	}
}
