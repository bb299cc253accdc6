package preview

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"
)

// offer is one member's export of web, with one endpoint.
type offer struct {
	port     exported.Port
	family   model.Family
	unready  bool
	headless bool
	policy   string
	// published is how many endpoints are published although they are not ready, and further how many more are ready.
	published, further int
	annotations        map[string]string
}

func (o offer) objects(member string, created int64) []*hub.Object {
	key := model.Key{Namespace: "shop", Name: "web"}
	endpoints := []exported.Endpoint{{Addresses: []string{"10.0.0.1"}, Node: "node", Ready: !o.unready, Serving: !o.unready}}
	for i := range o.published + o.further {
		endpoints = append(endpoints, exported.Endpoint{Addresses: []string{fmt.Sprint("10.0.1.", 1+i)}, Ready: true, Serving: i < o.further})
	}
	slice := hub.NewSlice(member, key, "a", &exported.Slice{Family: o.family, Ports: []exported.Port{o.port}, Endpoints: endpoints})
	service := exported.Service{Ports: []exported.Port{o.port}, Headless: o.headless, InternalTrafficPolicy: o.policy}
	service.Annotations = o.annotations
	return []*hub.Object{slice, hub.NewExport(member, key, &hub.Export{Created: created, Service: service, Slices: []string{slice.ID}})}
}

// In each case east's export is the older, and so wins any conflict.
func TestWhatEastKeepsIfItIsDrained(t *testing.T) {
	t.Parallel()
	http := exported.Port{Name: "http", Protocol: "TCP", Number: 80}
	otherNumber := exported.Port{Name: "http", Protocol: "TCP", Number: 8080}
	otherName := exported.Port{Name: "web", Protocol: "TCP", Number: 80}
	for name, test := range map[string]struct {
		east, west  offer
		westDrained bool
		want        traffic.Reason
	}{
		"the same port":               {east: offer{port: http}, west: offer{port: http}},
		"the port under another name": {east: offer{port: http}, west: offer{port: otherName}},
		"another number":              {east: offer{port: http}, west: offer{port: otherNumber}, want: traffic.LastResort},
		"another number, headless":    {east: offer{port: http, headless: true}, west: offer{port: otherNumber}, want: traffic.LastResort},
		"another family":              {east: offer{port: http}, west: offer{port: http, family: model.IPv6}, want: traffic.LastResort},
		"west is not ready":           {east: offer{port: http}, west: offer{port: http, unready: true}, want: traffic.LastResort},
		"west is drained too":         {east: offer{port: http}, west: offer{port: http}, westDrained: true, want: traffic.LastResort},
		"east is not ready":           {east: offer{port: http, unready: true}, west: offer{port: otherNumber}},
		"clients stay on their nodes": {east: offer{port: http, policy: "Local"}, west: offer{port: http}, want: traffic.OwnNodes},
	} {
		state := &hub.State{
			Members: map[string]*hub.MemberLease{"east": {ID: "east"}, "west": {ID: "west"}},
			Drains:  map[hub.DrainScope]*hub.DrainMark{"west": {Drain: hub.Drain{Drained: test.westDrained, Stamp: 1}}},
			Objects: append(test.east.objects("east", 1), test.west.objects("west", 2)...),
		}
		var got traffic.Reason
		for _, effect := range Drain(state, "east") {
			got = effect.Kept
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func liveHub(east, west offer) *hub.State {
	east.port = exported.Port{Protocol: "TCP", Number: 80}
	west.port = east.port
	state := &hub.State{Now: time.Now(), Objects: append(east.objects("east", 1), west.objects("west", 2)...)}
	state.Members = map[string]*hub.MemberLease{}
	for _, id := range []string{"east", "north", "west"} {
		state.Members[id] = &hub.MemberLease{ID: id, Renewal: kube.Renewal{At: state.Now}}
	}
	return state
}

var eastIsPrimary = map[string]string{marks.Prefer: "cluster=east, cluster=west", marks.Failover: "manual"}

func TestWhatRemainsIfEastIsDrained(t *testing.T) {
	t.Parallel()
	manual, north := offer{annotations: eastIsPrimary}, []string{"north"}
	westFirst := offer{annotations: map[string]string{marks.Prefer: "cluster=west, cluster=east", marks.Failover: "manual"}}
	for name, test := range map[string]struct {
		east, west offer
		// northSees is the states on north's Lease.
		northSees     string
		eastHasLapsed bool
		want          Effect
	}{
		"two of three members":  {east: offer{further: 1}, want: Effect{Ready: 3, Left: 1}},
		"published, not ready":  {west: offer{unready: true, published: 1}, want: Effect{Ready: 1}},
		"a promotion":           {east: manual, west: manual, want: Effect{Ready: 2, Left: 1, Promotes: true}},
		"west is only stale":    {northSees: "west=disconnected", want: Effect{Ready: 2, Left: 1}},
		"north cannot use west": {northSees: "west=unreachable", want: Effect{Ready: 2, Left: 1, Kept: traffic.LastResort, UnmovedIn: north}},
		"nor the standby": {
			east: manual, west: manual, northSees: "west=unreachable", want: Effect{Ready: 2, Left: 1, Promotes: true, UnmovedIn: north},
		},
		"only east's export has east first": {east: manual, west: westFirst, want: Effect{Ready: 2, Left: 1, Promotes: true}},
		"east's pods answer without a Lease": {
			east: offer{further: 1}, eastHasLapsed: true, northSees: "east=disconnected", want: Effect{Ready: 3, Left: 1},
		},
		"east is dead": {east: offer{further: 1}, eastHasLapsed: true, want: Effect{Ready: 1, Left: 1}},
	} {
		state := liveHub(test.east, test.west)
		state.Members["north"].States = model.ParseMembers(test.northSees)
		if test.eastHasLapsed {
			state.Members["east"].Renewal.At = state.Now.Add(-time.Hour)
		}
		test.want.Service = model.ParseKey("shop/web")
		if got := Drain(state, "east"); !reflect.DeepEqual(got, []Effect{test.want}) {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestAnUndrainKnowsThatItEndsAPromotion(t *testing.T) {
	t.Parallel()
	state, drain := liveHub(offer{annotations: eastIsPrimary}, offer{annotations: eastIsPrimary}), hub.Drain{Drained: true, Stamp: 1}
	state.Drains = map[hub.DrainScope]*hub.DrainMark{"east": {Drain: drain}}
	state.Members["west"].Drains = map[hub.DrainScope]hub.Drain{"east": drain}
	if effects := Drain(state, "east"); len(effects) != 1 || !effects[0].Promotes {
		t.Errorf("got %+v", effects)
	}
}

func TestOnlyAManualPrimarysDepartureOrphansAService(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"cluster=east, cluster=west", "region=us, region=eu"} {
		manual := offer{annotations: map[string]string{marks.Prefer: order, marks.Failover: "manual"}}
		state := liveHub(manual, manual)
		state.Members["east"].Properties = map[string]string{"region": "us"}
		state.Members["west"].Properties = map[string]string{"region": "eu"}
		state.Drains = map[hub.DrainScope]*hub.DrainMark{"east": {Drain: hub.Drain{Drained: true, Stamp: 1}}}
		if east, north := OrphanedBy(state, "east"), OrphanedBy(state, "north"); len(east) != 1 || len(north) != 0 {
			t.Errorf("%s: east's orphans are %v, and north's %v", order, east, north)
		}
	}
	if orphans := OrphanedBy(liveHub(offer{}, offer{}), "east"); len(orphans) != 0 {
		t.Errorf("with automatic failover: %v", orphans)
	}
}
