package traffic

import (
	"slices"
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
		extension := Extend(service, "east", Own{Always: test.always, Ready: [2]int{model.IPv4: test.own}})
		var added, serving []string
		for _, slice := range extension.Slices() {
			if _, isAdded := extension.Ports(slice); isAdded {
				added = append(added, slice.Cluster)
			}
		}
		for _, verdict := range extension.Verdicts() {
			if verdict.Reason.Serves() {
				serving = append(serving, verdict.Cluster)
			}
		}
		if strings.Join(added, " ") != test.want || !slices.Equal(added, serving) {
			t.Errorf("%s: %v are added and %v are said to serve, want %q", name, added, serving, test.want)
		}
	}
}
