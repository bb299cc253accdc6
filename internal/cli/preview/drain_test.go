package preview

import (
	"testing"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// offer is one member's export of web, with one endpoint.
type offer struct {
	port     exported.Port
	family   model.Family
	unready  bool
	headless bool
	policy   string
}

func (o offer) objects(member string, created int64) []*hub.Object {
	key := model.Key{Namespace: "shop", Name: "web"}
	endpoints := []exported.Endpoint{{Addresses: []string{"10.0.0.1"}, Ready: !o.unready}}
	slice := hub.NewSlice(member, key, "a", &exported.Slice{Family: o.family, Ports: []exported.Port{o.port}, Endpoints: endpoints})
	service := exported.Service{Ports: []exported.Port{o.port}, Headless: o.headless, InternalTrafficPolicy: o.policy}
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
		for _, kept := range KeptIfDrained(state, "east") {
			got = kept.Reason
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
