package allocator

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/allocator/derived"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// simMembers export every service, each from the range 10.INDEX.0.0/16. The first is the importing cluster.
// It is always live and has a ready pod, so a drained member never has to stay as the last resort.
var simMembers = []string{"c0", "c1", "c2"}

var simPorts = []model.Port{{Name: "http", Protocol: "TCP", Number: 80}}

// settleTime outlasts a stalled write, the pauses between restores of what the script erases, and the stage of terminating.
const settleTime = 2 * time.Minute

const serviceImports = "serviceimports"

// routingScenario runs `allocate service` or `route`, with one leader or with two at once.
type routingScenario struct {
	scenario
	route, twoLeaders bool
}

// simulateRouting runs a story against the real modes in virtual time, and then checks the promises that hold at rest.
func simulateRouting(t *testing.T, s routingScenario, story func(*proxyInput)) (p *proxyInput) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(s.scenario)
		p = newProxyInput(w)
		p.drainsAreChecked = !s.twoLeaders && s.fault != overdue
		w.proxied = p
		p.addLeader(t, s)
		if s.twoLeaders {
			p.addLeader(t, s)
		}
		stop := w.start(t.Context())
		story(p)
		p.edit(func() { p.quotaIsFull = false })
		time.Sleep(settleTime)
		if writes := p.writesDuring(10*time.Minute, func() {}); len(writes) > 0 {
			p.edit(func() { p.violate("at rest, it wrote %v", writes) })
		}
		stop()
		p.auditRouting()
		if s.route {
			w.audit()
		}
	})
	return p
}

func (p *proxyInput) addLeader(t *testing.T, s routingScenario) {
	t.Helper()
	cluster, err := kube.NewClient(&rest.Config{Host: "http://127.0.0.1"}, &http.Client{Transport: p}, "sim")
	if err != nil {
		t.Fatal(err)
	}
	r := p.addReplica(0, s.scenario)
	if s.route {
		r.router = new(r.controller.newRouter(nil))
		r.router.mode = derived.NewRouter(r.router.Env, cluster)
	} else {
		r.controller.mode = derived.New(r.controller.Env, cluster)
	}
}

// edit is a change by a user or by another controller.
func (p *proxyInput) edit(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.checkDrains()
}

// writesDuring makes a change, and returns the resources of the writes that follow within a period.
func (p *proxyInput) writesDuring(period time.Duration, change func()) (writes []string) {
	p.edit(func() {
		p.writes = nil
		change()
	})
	time.Sleep(period)
	p.edit(func() { writes = p.writes })
	return writes
}

func simKey(index int) model.Key { return model.Key{Namespace: "sim", Name: strconv.Itoa(index)} }

func simSlice(service model.Key, member int, pod byte, ready bool) *model.Slice {
	return &model.Slice{
		Key:     model.Key{Namespace: service.Namespace, Name: service.Name + "-" + simMembers[member]},
		Service: service.Name, Cluster: simMembers[member], Family: model.IPv4, Ports: simPorts,
		Endpoints: []model.Endpoint{{Addr: netip.AddrFrom4([4]byte{10, byte(member), 0, pod}), Ready: ready, Serving: ready}},
	}
}

func (p *proxyInput) createImport(key model.Key) {
	p.slices[key] = []*model.Slice{simSlice(key, 0, 1, true), simSlice(key, 1, 1, true), simSlice(key, 2, 1, true)}
	p.putImport(0, key, &model.Import{Key: key, UID: p.nextVersion(), Ports: simPorts, Ours: true})
}

func (p *proxyInput) editImport(key model.Key, change func(*model.Import)) {
	next := *p.imports[0][key]
	change(&next)
	p.putImport(0, key, &next)
}

func (p *proxyInput) setMembers(key model.Key, members string) {
	p.editImport(key, func(imp *model.Import) { imp.Members = model.ParseMembers(members) })
}

func (p *proxyInput) replacePod(key model.Key, member int, pod byte, ready bool) {
	p.slices[key] = slices.Clone(p.slices[key])
	p.slices[key][member] = simSlice(key, member, pod, ready)
	p.announce(0, key)
}

// disturb does one of the things that users, pods and other controllers do to a routed import.
func (p *proxyInput) disturb(script *rand.Rand) {
	key, choice, flavor := simKey(script.IntN(2)), script.IntN(16), script.IntN(12)
	if p.imports[0][key] == nil {
		p.createImport(key)
		return
	}
	switch choice {
	case 0:
		p.putImport(0, key, nil)
	case 1:
		p.editImport(key, func(imp *model.Import) { imp.Headless = !imp.Headless && flavor < 6 })
	case 2:
		p.editImport(key, func(imp *model.Import) { imp.Addrs = nil })
	case 3:
		p.editImport(key, func(imp *model.Import) { imp.Routing = "" })
	case 4, 5:
		weights := []model.Weights{nil, {"c0": 1, "c1": 3, "c2": 2}, {"c0": 1, "c1": 0, "c2": 5}}[flavor%3]
		p.editImport(key, func(imp *model.Import) { imp.Weights = weights })
	case 6:
		p.editImport(key, func(imp *model.Import) { imp.Traffic.Prefer = []string{"", "cluster=c1"}[flavor%2] })
	case 7:
		p.quotaIsFull = !p.quotaIsFull
	case 8:
		resource, name := services, marks.DerivedKey(key).Name
		if flavor%2 == 0 {
			resource, name = endpointSlices, marks.CopyKey(p.slices[key][flavor%3], "").Name
		}
		if p.objects[resource][name] != nil {
			p.put(resource, name, nil)
		}
	case 9, 10:
		p.replacePod(key, flavor%3, byte(2+flavor), flavor%3 == 0 || flavor < 6)
	default:
		p.setMembers(key, []string{"", "", "c1=drained", "c1=drained", "c1=drained,c2=drained", "c2=unreachable"}[flavor%6])
	}
}

// script returns the story of a seed.
func script(seed uint64) func(*proxyInput) {
	return func(p *proxyInput) {
		random := rand.New(rand.NewPCG(seed, 3))
		for range 30 {
			p.edit(func() { p.disturb(random) })
			time.Sleep(time.Duration(random.IntN(3)*random.IntN(3)*random.IntN(700)) * time.Millisecond)
		}
	}
}

// reflects asks what the controller would ask of an import.
func reflects(imp *model.Import, member string) bool {
	object := &mcs.ServiceImport{Spec: mcs.ServiceImportSpec{IPs: model.AddrStrings(imp.Addrs)}}
	object.Namespace, object.Name = imp.Namespace, imp.Name
	object.Annotations = map[string]string{
		marks.Members: imp.Members.String(), marks.Routing: imp.Routing,
		marks.DerivedService: imp.Derived.Service, marks.GatewayService: imp.Derived.ShownAs,
	}
	return routing.Reflects(object, member)
}

// checkDrains runs after every change. Once a status confirms a drain, none of the import's Services sends traffic to that member.
func (p *proxyInput) checkDrains() {
	for name, service := range p.objects[services] {
		imp := p.imports[0][marks.ImportOf(service)]
		if !p.drainsAreChecked || imp == nil || routing.Parse(imp.Routing).Service == "" {
			continue
		}
		for member, state := range imp.Members {
			if state == model.MemberDrained && reflects(imp, member) && slices.Contains(p.readyMembers(name), member) {
				p.violate("%s confirms the drain of %s, to which %s still sends traffic: %s", imp.Key, member, name, imp.Routing)
			}
		}
	}
}

// importPatched checks that DNS is given a weighted cluster's address only once kube-proxy has had time to learn it.
func (p *proxyInput) importPatched(old, next *model.Import) {
	p.writes = append(p.writes, serviceImports)
	p.checkDrains()
	for member, addrs := range next.Weighted {
		if age := time.Since(p.created[addrs[0].String()]); !slices.Equal(addrs, old.Weighted[member]) && age < 2*time.Second {
			p.violate("%s was given %s for %s only %s after its Service was made", next.Key, addrs[0], member, age)
		}
	}
}

// chosenMembers works out which members should get an import's traffic, without the help of the package traffic.
func (p *proxyInput) chosenMembers(imp *model.Import) (chosen []string) {
	for _, slice := range p.slices[imp.Key] {
		if slice.Endpoints[0].Ready && imp.Members[slice.Cluster] == model.MemberLive && imp.Weights.Of(slice.Cluster) > 0 {
			chosen = append(chosen, slice.Cluster)
		}
	}
	if imp.Traffic.Prefer != "" && slices.Contains(chosen, "c1") {
		return []string{"c1"}
	}
	return chosen
}

// auditRouting checks that, at rest, each address leads to the right members, each status says so, and nothing is left over.
func (p *proxyInput) auditRouting() {
	for key, imp := range p.imports[0] {
		if imp.Headless {
			if left := fmt.Sprint(imp.Routing, imp.Derived.Service, imp.Derived.ShownAs, imp.Weighted.String()); left != "" {
				p.violate("at rest, the headless %s has %s", key, left)
			}
			continue
		}
		want := routing.Status{State: routing.Routed, Service: marks.DerivedKey(key).Name, Addrs: imp.Addrs, Members: imp.Members}
		if len(imp.Addrs) != 1 || imp.Routing != want.String() || imp.Derived.ShownAs != want.Service {
			p.violate("at rest, %s has %v, shows gateways %q, and has the status %s", key, imp.Addrs, imp.Derived.ShownAs, imp.Routing)
		}
		p.auditAddrs(imp, "", imp.Addrs)
		for member := range imp.Weights {
			p.auditAddrs(imp, member, imp.Weighted[member])
		}
		if len(imp.Weighted) != len(imp.Weights) {
			p.violate("at rest, %s has the weights %v and the addresses %v", key, imp.Weights, imp.Weighted)
		}
	}
	for name, service := range p.objects[services] {
		imp := p.imports[0][marks.ImportOf(service)]
		if imp == nil || imp.Headless || string(service.GetOwnerReferences()[0].UID) != imp.UID {
			p.violate("at rest, the Service %s is left over", name)
			continue
		}
		// A weighted cluster's Service goes on working after its import has lost the weights.
		want := p.chosenMembers(imp)
		if len(imp.Weights) > 0 && slices.Contains(want, marks.WeightedOf(service)) {
			want = []string{marks.WeightedOf(service)}
		}
		if got := p.readyMembers(name); !slices.Equal(got, want) {
			p.violate("at rest, %s leads to %v, and should lead to %v", name, got, want)
		}
	}
	for name, slice := range p.objects[endpointSlices] {
		if p.objects[services][slice.GetLabels()[discoveryv1.LabelServiceName]] == nil {
			p.violate("at rest, the copy %s is left over", name)
		}
	}
}

// auditAddrs checks that an import's own Service, or the one for a weighted member, has the addresses that DNS gives.
func (p *proxyInput) auditAddrs(imp *model.Import, weighted string, addrs []netip.Addr) {
	service, _ := p.objects[services][marks.ServiceKey(imp.Key, weighted).Name].(*corev1.Service)
	if len(addrs) == 0 || !slices.Contains(slices.Concat(kube.ClusterIPs(service), kube.IngressIPs(service)), addrs[0]) {
		p.violate("at rest, no Service routes %v, which %s has for %q", addrs, imp.Key, weighted)
	}
}

// FuzzRouting tries scripts with one faulty call each. Its seeds run with the tests.
func FuzzRouting(f *testing.F) {
	for seed := range uint64(24) {
		f.Add(seed, seed%2 == 0, seed%6 < 2, uint8(seed*7%80), uint8(seed/6))
	}
	// In this script an import turns headless while it has neither a Service nor a copy.
	f.Add(uint64(68), true, false, uint8(116), uint8(overdue))
	f.Fuzz(func(t *testing.T, seed uint64, route, twoLeaders bool, call, kind uint8) {
		s := routingScenario{scenario{seed: seed, faultyCall: int(call), fault: fault(kind) % faultKinds}, route, twoLeaders}
		if violations := simulateRouting(t, s, script(seed)).violations; len(violations) > 0 {
			t.Fatalf("%+v: %q", s, violations)
		}
	})
}

// inBothModes runs a story with one leader and no fault.
func inBothModes(t *testing.T, story func(p *proxyInput, route bool)) {
	t.Helper()
	for _, route := range []bool{false, true} {
		p := simulateRouting(t, routingScenario{route: route}, func(p *proxyInput) { story(p, route) })
		for _, violation := range p.violations {
			t.Errorf("with route %t: %s", route, violation)
		}
	}
}

func TestTheStatusCostsFewPatchesAndComesAfterTheCopies(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(p *proxyInput, route bool) {
		// Six imports fill the pool. Without one, there are more imports than workers, so that they wait for one another.
		imports := map[bool]int{false: 30, true: 6}[route]
		expect := func(what string, patchesEach int, change func(model.Key)) []string {
			writes := p.writesDuring(time.Minute, func() {
				for i := range imports {
					change(simKey(i))
				}
			})
			if got := strings.Count(strings.Join(writes, " "), serviceImports); got != imports*patchesEach {
				p.edit(func() { p.violate("%s took %d patches of %d imports", what, got, imports) })
			}
			return writes
		}
		// With `route`, the pool writes the address in one patch, and gateways are shown the Service in another.
		expect("a new import", map[bool]int{false: 1, true: 2}[route], p.createImport)
		expect("a new pod", 0, func(key model.Key) { p.replacePod(key, 1, 2, true) })
		expect("a pod that fails", 0, func(key model.Key) { p.replacePod(key, 2, 1, false) })
		writes := expect("a drain", 1, func(key model.Key) { p.setMembers(key, "c1=drained") })
		if slices.Contains(writes[:imports], serviceImports) {
			p.edit(func() { p.violate("a drain wrote %v", writes) })
		}
		expect("an undrain", 2, func(key model.Key) { p.setMembers(key, "") })
	})
}

// The referee does the checking: the status of one drain must not confirm the next, however soon that follows the undrain.
func TestADrainIsNotConfirmedByTheOneBefore(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(p *proxyInput, _ bool) {
		key := simKey(0)
		p.writesDuring(time.Second, func() { p.createImport(key) })
		for pause := 25 * time.Millisecond; pause < 2*time.Second; pause *= 2 {
			p.writesDuring(time.Minute, func() { p.setMembers(key, "c1=drained") })
			p.writesDuring(pause, func() { p.setMembers(key, "") })
		}
	})
}

func TestAQuotaHoldsUpOnlyTheDrainThatItPrevents(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(p *proxyInput, _ bool) {
		key := simKey(0)
		expect := func(members string, state routing.State, confirmed bool, change func()) {
			p.writesDuring(10*time.Second, func() {
				change()
				p.setMembers(key, members)
			})
			p.edit(func() {
				imp := p.imports[0][key]
				status := routing.Parse(imp.Routing)
				if status.State != state || (status.Cause.Quota == "tight") == (state == routing.Routed) || reflects(imp, "c1") != confirmed {
					p.violate("with %q, the status is %s", members, imp.Routing)
				}
			})
		}
		loseCopy := func(member int) func() {
			return func() {
				p.quotaIsFull = true
				p.put(endpointSlices, marks.CopyKey(p.slices[key][member], "").Name, nil)
			}
		}
		expect("", routing.Routed, true, func() { p.createImport(key) })
		expect("c1=drained", routing.OutOfDate, true, loseCopy(0))
		expect("", routing.OutOfDate, true, func() {})
		expect("c1=drained", routing.OutOfDate, false, func() { p.replacePod(key, 2, 1, false) })
		expect("c1=drained", routing.Routed, true, func() { p.quotaIsFull = false })
		expect("c1=drained", routing.Routed, true, loseCopy(1))
	})
}

func TestAnErasedStatusIsWrittenLessAndLessOften(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(p *proxyInput, _ bool) {
		key, patches := simKey(0), 0
		p.writesDuring(time.Second, func() { p.createImport(key) })
		for range 60 {
			patches += len(p.writesDuring(time.Second, func() { p.editImport(key, func(imp *model.Import) { imp.Routing = "" }) }))
		}
		if patches < 2 || patches > 6 {
			p.edit(func() { p.violate("it was written back %d times in a minute", patches) })
		}
	})
}

func TestAnAddressThatSomeoneElseSetIsReportedUntilItGoes(t *testing.T) {
	t.Parallel()
	p := simulateRouting(t, routingScenario{}, func(p *proxyInput) {
		key := simKey(0)
		p.writesDuring(time.Second, func() {
			p.createImport(key)
			p.editImport(key, func(imp *model.Import) { imp.Addrs = model.SplitAddrs("192.0.2.1") })
		})
		p.edit(func() {
			if status := routing.Parse(p.imports[0][key].Routing); status.Cause.Reason != routing.ReasonForeignAddress {
				p.violate("the status is %s", status)
			}
			p.editImport(key, func(imp *model.Import) { imp.Addrs = nil })
		})
	})
	if len(p.violations) > 0 {
		t.Error(p.violations)
	}
}
