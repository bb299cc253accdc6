package model

import (
	"slices"
	"strings"
	"testing"
)

func TestFailover(t *testing.T) {
	t.Parallel()
	http, admin := Port{Name: "http", Protocol: "TCP"}, Port{Name: "admin", Protocol: "TCP"}
	slice := func(cluster string, family Family, ready bool, ports ...Port) *Slice {
		return &Slice{Cluster: cluster, Family: family, Ports: ports, Endpoints: []Endpoint{{Ready: ready}}}
	}
	east, west := slice("east", IPv4, true, http), slice("west", IPv4, true, http)
	lost := slice("east", IPv4, true)
	lost.PortsLost = true
	plain, local := Traffic{}, Traffic{PreferLocal: true}
	for name, test := range map[string]struct {
		members string
		traffic Traffic
		slices  []*Slice
		want    string // the clusters whose addresses are used, and those that get each port
	}{
		"all live":                               {"", plain, []*Slice{east, west}, "east east:http west west:http"},
		"silent":                                 {"west=silent", plain, []*Slice{east, west}, "east east:http"},
		"drained, and our own":                   {"east=drained", plain, []*Slice{east, west}, "west west:http"},
		"a sole exporter":                        {"west=silent", plain, []*Slice{west}, "west west:http"},
		"all silent":                             {"east=silent,west=silent", plain, []*Slice{east, west}, "east east:http west west:http"},
		"drained before silent":                  {"east=drained,west=silent", plain, []*Slice{east, west}, "east east:http"},
		"an unknown state":                       {"west=dozing,,=", plain, []*Slice{east, west}, "east east:http west west:http"},
		"nothing else is ready":                  {"west=silent", plain, []*Slice{slice("east", IPv4, false, http), west}, "east east:http west west:http"},
		"a family of its own":                    {"west=silent", plain, []*Slice{east, slice("west", IPv6, true, http)}, "east east:http west west:http"},
		"a port of its own":                      {"west=drained", plain, []*Slice{east, slice("west", IPv4, true, http, admin)}, "east east:http west:admin"},
		"local first":                            {"", local, []*Slice{east, west}, "east east:http"},
		"local first, and drained":               {"east=drained", local, []*Slice{east, west}, "west west:http"},
		"local first, and unready":               {"", local, []*Slice{slice("east", IPv4, false, http), west}, "east east:http west west:http"},
		"its ports lost":                         {"", plain, []*Slice{lost, west}, "west west:http"},
		"lost, and the other drained":            {"west=drained", local, []*Slice{lost, west}, "west west:http"},
		"lost, and alone":                        {"", plain, []*Slice{lost}, "east"},
		"no ports, as another controller has it": {"", plain, []*Slice{slice("east", IPv4, true), west}, "east west west:http"},
		"clients that stay local":                {"east=drained", Traffic{NodeOnly: true}, []*Slice{east, west}, "east east:http west west:http"},
	} {
		imp := &Import{Ports: []Port{http}, Members: ParseMembers(test.members), Traffic: test.traffic}
		failover := Service{Import: imp, Slices: test.slices}.Failover("east")
		var got []string
		for _, slice := range test.slices {
			if failover.Uses(slice) {
				got = append(got, slice.Cluster)
			}
			for _, port := range slices.DeleteFunc(slices.Clone(slice.Ports), func(port Port) bool { return !failover.UsesPort(slice, port) }) {
				got = append(got, slice.Cluster+":"+port.Name)
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
