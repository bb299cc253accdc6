package derived

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
)

const (
	eastPod = "10.1.0.1" // It is the importing cluster's own, in the zone a.
	westPod = "10.2.0.1" // It is in the zone b.
)

// routedService is one derived Service with a pod in east and one in west, as proxies in east see it while time passes.
type routedService struct {
	t       *testing.T
	set     copySet
	now     time.Time
	wakeAt  time.Time
	objects map[model.Key]*discoveryv1.EndpointSlice
	cilium  *cilium117
	proxies map[string]proxy
	full    bool // A quota refuses every new copy.
}

func newRoutedService(t *testing.T, distribution string) *routedService {
	t.Helper()
	ports := []model.Port{{Name: "http", Protocol: "TCP", Number: 80}}
	imp := &model.Import{Key: model.ParseKey("shop/web"), Ports: ports, Traffic: model.Traffic{Distribution: distribution}}
	service := model.Service{Import: imp}
	for _, pod := range [][3]string{{"east", eastPod, "a"}, {"west", westPod, "b"}} {
		endpoint := model.Endpoint{Addr: netip.MustParseAddr(pod[1]), Place: model.PlaceOf("node", pod[2]), Ready: true, Serving: true}
		service.Slices = append(service.Slices, &model.Slice{
			Key: model.ParseKey("shop/" + pod[0]), Service: "web", Cluster: pod[0], Family: model.FamilyOf(endpoint.Addr),
			Ports: ports, Endpoints: []model.Endpoint{endpoint},
		})
	}
	routable, _ := servicePorts(imp)
	s := &routedService{t: t, now: time.Unix(1e9, 0), objects: map[model.Key]*discoveryv1.EndpointSlice{}}
	s.set = copySet{service: service, clusterID: "east", ports: indexPorts(routable)}
	s.cilium = &cilium117{map[string]bool{}, map[string]bool{}}
	s.proxies = map[string]proxy{"kube-proxy": kubeProxy, "Calico": calico, "Cilium 1.17": s.cilium.choose, "Cilium 1.19": cilium119}
	return s
}

func (s *routedService) endpoints() (endpoints []discoveryv1.Endpoint) {
	for _, key := range slices.SortedFunc(maps.Keys(s.objects), model.Key.Compare) {
		endpoints = append(endpoints, s.objects[key].Endpoints...)
	}
	return endpoints
}

// sync writes the copies one at a time, and fails the test if a proxy is left without a backend after any of the writes.
// It starts from the stored objects alone, as a new leader would.
func (s *routedService) sync() {
	s.t.Helper()
	s.set.existing = nil
	existing := map[model.Key]*sliceCopy{}
	for key, object := range s.objects {
		existing[key] = readCopy(object)
		s.set.existing = append(s.set.existing, existing[key])
	}
	wanted, wait := s.set.plan(s.now)
	s.wakeAt = time.Time{}
	if wait > 0 {
		s.wakeAt = s.now.Add(wait)
	}
	for _, one := range wanted {
		object, err := one.Build(existing[one.Key])
		if errors.Is(err, reconcile.ErrUpToDate) || (s.full && existing[one.Key] == nil) {
			continue
		}
		s.objects[one.Key] = object
		for name, choose := range s.proxies {
			if len(existing) > 0 && len(choose(s.endpoints(), "b")) == 0 {
				s.t.Errorf("%s has no backend among %s", name, s.shown())
			}
		}
	}
}

// after changes the members' states, and then lets some time pass.
func (s *routedService) after(members string, period time.Duration) {
	s.t.Helper()
	s.set.service.Import.Members = model.ParseMembers(members)
	end := s.now.Add(period)
	for s.sync(); !s.wakeAt.IsZero() && !s.wakeAt.After(end); s.sync() {
		s.now = s.wakeAt
	}
	s.now = end
}

// shown describes each pod by the conditions that are true for it.
func (s *routedService) shown() string {
	words := map[string]string{}
	for _, e := range s.endpoints() {
		words[e.Addresses[0]] = map[[3]bool]string{
			{true, true, false}: "ready", {false, true, true}: "terminating", {false, false, false}: "out",
		}[[3]bool{ready(e), serving(e), *e.Conditions.Terminating}]
	}
	return words[eastPod] + " " + words[westPod]
}

// moment is a change of the members' states, and what must hold some time later.
type moment struct {
	members string
	later   time.Duration
	shown   string // It has east's pod, and then west's.
	chosen  string // These get the new connections of a client in west's zone, without a trafficDistribution.
}

const both = eastPod + " " + westPod

var stories = map[string][]moment{
	"a drain": {
		{"west=drained", 29 * time.Second, "ready terminating", eastPod},
		{"west=drained", time.Second, "ready out", eastPod},
		{"west=drained", time.Hour, "ready out", eastPod},
		{"", 0, "ready ready", both},
	},
	"a drain that is undone at once": {
		{"west=drained", 5 * time.Second, "ready terminating", eastPod},
		{"", 900 * time.Millisecond, "ready out", eastPod},
		{"", 100 * time.Millisecond, "ready ready", both},
	},
	"a cut": {
		{"west=unreachable", 0, "ready out", eastPod},
		{"", 0, "ready ready", both},
		{"west=silent", 0, "ready out", eastPod},
	},
	"a cut during a drain": {
		{"west=drained", time.Second, "ready terminating", eastPod},
		{"west=unreachable", 0, "ready out", eastPod},
	},
	"a drain of the cluster itself": {
		{"east=drained", 0, "out ready", westPod},
		{"", 0, "ready ready", both},
	},
	"one drain in place of another": {
		{"west=drained", 5 * time.Second, "ready terminating", eastPod},
		{"east=drained", 900 * time.Millisecond, "ready out", eastPod},
		{"east=drained", time.Second, "out ready", westPod},
		{"west=drained", time.Second, "ready terminating", eastPod},
	},
}

func TestEveryProxyFollowsALeftOutEndpoint(t *testing.T) {
	t.Parallel()
	for name, story := range stories {
		for _, distribution := range []string{"", model.PreferSameZone, model.PreferSameNode} {
			t.Run(name+"/"+distribution, func(t *testing.T) {
				t.Parallel()
				s := newRoutedService(t, distribution)
				s.after("", time.Minute)
				for n, m := range story {
					s.after(m.members, m.later)
					want := m.chosen
					if distribution != "" && want == both {
						want = westPod
					}
					for proxy, choose := range s.proxies {
						if got := strings.Join(choose(s.endpoints(), "b"), " "); got != want || s.shown() != m.shown {
							t.Errorf("at moment %d the pods are %q, and %s chooses %q; want %q and %q", n, s.shown(), proxy, got, m.shown, want)
						}
					}
				}
				if s.cilium.everMarked[eastPod] {
					t.Error("Cilium would take east's pod for terminating behind its own Service too")
				}
			})
		}
	}
}

func TestALeftOutEndpointDoesNotTurnTheOthersHintsOff(t *testing.T) {
	t.Parallel()
	s := newRoutedService(t, model.PreferSameZone)
	east := s.set.service.Slices[0]
	east.Endpoints = append(
		east.Endpoints,
		model.Endpoint{Addr: netip.MustParseAddr("10.1.0.2"), Place: model.PlaceOf("", "c"), Ready: true, Serving: true},
	)
	s.after("", time.Minute)
	s.after("west=drained", kube.TerminatingTime)
	for name, choose := range s.proxies {
		if got := fmt.Sprint(choose(s.endpoints(), "a")); got != "["+eastPod+"]" {
			t.Errorf("%s chooses %s", name, got)
		}
	}
}

func TestOnlyAnEndpointThatHadTheTrafficAndKeepsNoneTerminates(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		before, change func(*routedService)
		want           string
	}{
		"a standby from the start": {
			func(s *routedService) { s.set.service.Import.Traffic.Prefer = "local" }, func(*routedService) {}, "ready out",
		},
		"one that becomes a standby": {
			func(*routedService) {}, func(s *routedService) { s.set.service.Import.Traffic.Prefer = "local" }, "ready terminating",
		},
		"a weight of 0": {
			func(*routedService) {}, func(s *routedService) { s.set.service.Import.Weights = model.Weights{"east": 1, "west": 0} }, "ready terminating",
		},
		"one that another weighted Service still has": {
			func(s *routedService) { s.set.service.Import.Weights = model.Weights{"east": 1, "west": 1} },
			func(s *routedService) { s.set.weighted, s.objects = "east", relabelled(s) },
			"ready out",
		},
		"one that may be the cluster's own": {
			func(s *routedService) { s.set.clusterID = "" }, func(s *routedService) { s.set.service.Import.Traffic.Prefer = "cluster=east" }, "ready out",
		},
	} {
		s := newRoutedService(t, "")
		test.before(s)
		s.after("", time.Minute)
		test.change(s)
		s.after("", time.Second)
		if s.shown() != test.want {
			t.Errorf("%s: the pods are %q, want %q", name, s.shown(), test.want)
		}
	}
}

// relabelled returns the copies under the names that they would have behind east's weighted Service.
func relabelled(s *routedService) map[model.Key]*discoveryv1.EndpointSlice {
	objects := map[model.Key]*discoveryv1.EndpointSlice{}
	for _, slice := range s.set.service.Slices {
		object := s.objects[marks.CopyKey(slice, "")]
		object.Name = marks.CopyKey(slice, "east").Name
		objects[kube.KeyOf(object)] = object
	}
	return objects
}

func TestAnEndpointKeepsItsTrafficUntilAnotherCanTakeIt(t *testing.T) {
	t.Parallel()
	s := newRoutedService(t, "")
	all := s.set.service.Slices
	s.set.service.Slices = all[:1]
	s.after("", time.Minute)
	s.set.service.Slices, s.full = all, true
	s.after("east=drained", time.Minute)
	if s.shown() != "ready " {
		t.Errorf("while a quota refuses west's copy, the pods are %q", s.shown())
	}
	s.full = false
	s.after("east=drained", time.Second)
	if s.shown() != "out ready" {
		t.Errorf("afterwards the pods are %q", s.shown())
	}
}

func TestAClusterWithoutAPortDoesNotTakeItOver(t *testing.T) {
	t.Parallel()
	s := newRoutedService(t, "")
	north := *s.set.service.Slices[1]
	north.Key, north.Cluster, north.Ports = model.ParseKey("shop/north"), "north", []model.Port{{Name: "grpc", Protocol: "TCP", Number: 81}}
	north.Endpoints = []model.Endpoint{{Addr: netip.MustParseAddr("10.3.0.1"), Ready: true, Serving: true}}
	s.set.service.Slices = append(s.set.service.Slices, &north)
	s.set.service.Import.Ports = slices.Concat(s.set.service.Import.Ports, north.Ports)
	routable, _ := servicePorts(s.set.service.Import)
	s.set.ports = indexPorts(routable)
	s.after("", time.Minute)
	s.after("west=drained", 5*time.Second)
	s.after("east=drained", time.Second/2)
	if s.shown() != "ready out" {
		t.Errorf("while west is on its way back, the pods are %q", s.shown())
	}
	s.after("east=drained", time.Second)
	if s.shown() != "out ready" {
		t.Errorf("afterwards the pods are %q", s.shown())
	}
}

func TestANewcomerWithASmallWeightWaitsForItsOwnAddress(t *testing.T) {
	t.Parallel()
	s := newRoutedService(t, "")
	s.set.service.Import.Weights, s.set.awaitsWeightedAddr = model.Weights{"east": 100, "west": 1}, true
	for _, step := range [][2]string{{"", "ready "}, {"east=unreachable", "out ready"}} {
		if s.after(step[0], time.Second); s.shown() != step[1] {
			t.Errorf("with %q, the pods are %q", step[0], s.shown())
		}
	}
}
