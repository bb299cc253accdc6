package traffic

import (
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

func TestWhatIsAddedToEastsOwnService(t *testing.T) {
	t.Parallel()
	const all = "east http, north http, west http"
	order := model.Traffic{Prefer: "cluster=east, cluster=west, cluster=north"}
	manual := model.Traffic{Prefer: order.Prefer, Manual: true}
	three := model.Traffic{MinReady: 3}
	for name, test := range map[string]struct {
		always  bool
		own     int
		policy  model.Traffic
		members string
		weights model.Weights
		// pods is how many stand behind west's load balancer, or 0 if west publishes its pods.
		pods int
		want string
	}{
		"it has a pod":                          {own: 1},
		"it has none":                           {want: "north west"},
		"it has too few":                        {own: 2, policy: three, want: "north west"},
		"it has just enough":                    {own: 3, policy: three},
		"always":                                {always: true, own: 9, want: "north west"},
		"the order holds among the others":      {always: true, own: 1, policy: order, want: "west"},
		"so does a drain":                       {policy: order, members: "west=drained", want: "north"},
		"its own pods beat a last resort":       {always: true, own: 1, members: "north=drained,west=unreachable"},
		"and a stale cluster":                   {always: true, own: 1, members: "north=disconnected,west=disconnected"},
		"unless that is in the order":           {always: true, own: 1, policy: order, members: "west=disconnected", want: "west"},
		"and a weight of 0":                     {always: true, own: 1, weights: model.Weights{"north": 0, "west": 0}},
		"a last resort beats nothing":           {members: "north=drained,west=unreachable", want: "north"},
		"a standby is not promoted":             {policy: manual},
		"but by a drain":                        {policy: manual, members: "east=drained", want: "west"},
		"a load balancer is only a fallback":    {always: true, own: 1, pods: 5, want: "north"},
		"which it is with no pod here":          {pods: 1, policy: three, want: "north west"},
		"or if it does not fall back itself":    {own: 1, pods: 3, policy: three, want: "north west"},
		"since the traffic would circle if not": {own: 1, pods: 2, policy: three, want: "north"},
	} {
		service := serviceOf("", test.members, all)
		service.Import.Traffic, service.Import.Weights = test.policy, test.weights
		if test.pods > 0 {
			service.Import.Frontends = model.Frontends{"west": {Pods: test.pods}}
		}
		extension := Extend(service, "east", Own{Always: test.always, Ports: []model.Port{http}, Ready: [2]int{model.IPv4: test.own}})
		var serving []string
		for _, verdict := range extension.Verdicts() {
			if verdict.Reason.Serves() {
				serving = append(serving, verdict.Cluster)
			}
		}
		if added := addedBy(extension); added != test.want || added != strings.Join(serving, " ") {
			t.Errorf("%s: %v are added and %v are said to serve, want %q", name, added, serving, test.want)
		}
	}
}

func addedBy(extension Extension) string {
	var added []string
	for _, slice := range extension.Slices {
		if _, isAdded := extension.Ports(slice); isAdded {
			added = append(added, slice.Cluster)
		}
	}
	return strings.Join(added, " ")
}

func TestAnExtensionAgreesWithItsImport(t *testing.T) {
	t.Parallel()
	noPods := Own{Ports: []model.Port{http}}
	expect := func(what string, service model.Service, own Own, want string) {
		t.Helper()
		if got := addedBy(Extend(service, "east", own)); got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	sharedTier := serviceOf("", "west=drained", "east http, north http, west http")
	sharedTier.Import.Traffic = model.Traffic{Prefer: "region=eu, region=us", Manual: true}
	sharedTier.Import.Properties = model.Properties{"region": {"east": "eu", "west": "eu", "north": "us"}}
	expect("east keeps its tier from counting as drained", sharedTier, noPods, "")
	expect("a port that the Service lacks", serviceOf("admin", "west=drained", "north http, west http admin"), noPods, "north")
	expect("the import's Local policy is not the Service's", serviceOf("node-only", "", "west http"), noPods, "west")

	nodePorts := serviceOf("", "", "north http, west http")
	nodePorts.Import.Frontends = model.Frontends{"west": {Pods: 1}}
	expect("a headless Service cannot use node ports", nodePorts, Own{Headless: true, Ports: noPods.Ports}, "north")

	for kind, want := range map[string]bool{"prefer-local": true, "": false} {
		back := Extend(serviceOf(kind, "", "east http unready, west http"), "east", Own{Ports: noPods.Ports, Ready: [2]int{1}})
		if back.MayLinger(back.Slices[0]) != want {
			t.Errorf("with %q, west may linger once east's pod is back: want %t", kind, want)
		}
	}
}
