package traffic

import (
	"strings"
	"testing"
)

func TestWhyTrafficMovedInEast(t *testing.T) {
	t.Parallel()
	const both = "east http, west http"
	for _, test := range []struct{ kind, members, slices, previous, want string }{
		{"prefer-local", "east=silent,east=unreachable", both, "east", "west: east is silent,unreachable"},
		{"prefer-local", "east=drained", both, "east", "west: east is drained"},
		{"prefer-local", "", "east http unready, west http", "east", "west: east has no ready endpoint"},
		{"prefer-local", "", "west http", "east", "west: east has no ready endpoint"},
		{"prefer-local", "", both, "west", "east: the order puts east before west"},
		{"", "", both, "east north", "east and west: north no longer exports the service to this cluster"},
		{"", "", both, "east", "east and west: west can take traffic"},
		{"", "", "east http unready", "east", "no cluster: east has no ready endpoint"},
		{"", "", "east http", "", "east: east can take traffic"},
	} {
		decision := Decide(serviceOf(test.kind, test.members, test.slices), "east")
		got := JoinClusters(decision.Clusters()) + ": " + decision.WhyMoved(strings.Fields(test.previous), []string{"east", "west"})
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}

	service := serviceOf("prefer-local", "", both)
	service.Import.Traffic.MinReady = 2
	if got := Decide(service, "east").WhyMoved([]string{"east"}, []string{"east", "west"}); !strings.Contains(got, "min-ready") {
		t.Errorf("with too few endpoints in east, got %q", got)
	}

	service = serviceOf("", "west=drained", "east http, west http unready")
	service.Import.Traffic.Prefer, service.Import.Traffic.Manual = "cluster=west, cluster=east", true
	if got := Decide(service, "east").WhyMoved(nil, []string{"east", "west"}); !strings.HasSuffix(got, "the primary by the drain of west") {
		t.Errorf("after a promotion, got %q", got)
	}
}

func TestWhetherTrafficReachesAnEndpointInEast(t *testing.T) {
	t.Parallel()
	for test, want := range map[[3]string]bool{
		{"", "", "east http unready, west http"}:                 true,
		{"", "west=drained", "west http"}:                        true,
		{"", "west=disconnected", "west http"}:                   true,
		{"", "west=unreachable", "east http unready, west http"}: false,
		{"", "", "east http unready, west lost"}:                 false,
		{"headless", "", ""}:                                     false,
	} {
		if got := Decide(serviceOf(test[0], test[1], test[2]), "east").ReachesSomeEndpoint(); got != want {
			t.Errorf("%q: got %v", test, got)
		}
	}
}
