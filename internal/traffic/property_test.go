package traffic

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

var clusters = []string{"east", "north", "west"}

func randomService(random *rand.Rand) model.Service {
	some := func(words ...string) string {
		return strings.Join(slices.DeleteFunc(words, func(string) bool { return random.IntN(3) > 0 }), " ")
	}
	one := func(words ...string) string { return words[random.IntN(len(words))] }
	var all, members []string
	for range random.IntN(6) {
		all = append(all, one(clusters...)+" "+one("http", "http", "admin", "http admin", "lost")+" "+some("v6", "unready"))
	}
	for _, cluster := range clusters {
		members = append(members, cluster+"="+one("live", "live", "live", "disconnected", "drained", "silent", "unreachable"))
	}
	return serviceOf("admin "+some("headless", "prefer-local", "node-only"), strings.Join(members, ","), strings.Join(all, ","))
}

func TestPromisesOfEveryDecision(t *testing.T) {
	t.Parallel()
	seen := map[Reason]bool{}
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		service := randomService(random)
		decision := Decide(service, "east")
		for _, family := range model.Families {
			for _, port := range service.Import.Ports {
				checkRoute(t, seed, decision, family, port)
			}
		}
		verdicts := decision.Verdicts()
		for _, verdict := range verdicts {
			seen[verdict.Reason] = true
			checkVerdict(t, seed, decision, verdict)
		}
		random.Shuffle(len(service.Slices), reflect.Swapper(service.Slices))
		if !slices.Equal(Decide(service, "east").Verdicts(), verdicts) {
			t.Errorf("seed %d: the order of the slices matters", seed)
		}
	}
	if len(seen) != len(reasons) {
		t.Errorf("the seeds reach only the reasons %v", seen)
	}
}

// checkRoute compares the decision with the three steps, taken one after another.
func checkRoute(t *testing.T, seed uint64, decision Decision, family model.Family, port model.Port) {
	t.Helper()
	imp := decision.service.Import
	reached := slices.DeleteFunc(slices.Clone(decision.service.Slices), func(slice *model.Slice) bool {
		return slice.Family != family || !slices.Contains(slice.Ports, port) || !slice.Endpoints[0].Ready
	})
	var want []*model.Slice
	for _, class := range [][]model.MemberState{{"live"}, {"disconnected"}, {"drained"}, {"silent", "unreachable"}} {
		if len(want) == 0 {
			want = slices.DeleteFunc(slices.Clone(reached), func(slice *model.Slice) bool {
				return !slices.Contains(class, imp.Members.State(slice.Cluster))
			})
		}
	}
	local := slices.DeleteFunc(slices.Clone(want), func(slice *model.Slice) bool { return !slice.In("east") })
	if imp.Traffic.PreferLocal && len(local) > 0 {
		want = local
	}
	if len(reached) > 0 && len(want) == 0 {
		t.Fatalf("seed %d: the steps leave %s without an endpoint", seed, port.Name)
	}
	for _, slice := range reached {
		wanted := slices.Contains(want, slice) || (imp.Traffic.NodeOnly && slice.In("east"))
		if decision.LeftOut(slice) != (len(decision.Ports(slice)) == 0) {
			t.Errorf("seed %d: %q gets %v, and being left out is %t", seed, slice.Name, decision.Ports(slice), decision.LeftOut(slice))
		}
		if slices.Contains(decision.Ports(slice), port) != wanted {
			t.Errorf("seed %d: %q getting %s should be %t", seed, slice.Name, port.Name, wanted)
		}
	}
}

// checkVerdict makes sure that what the commands say is what DNS and kube-proxy do.
func checkVerdict(t *testing.T, seed uint64, decision Decision, verdict Verdict) {
	t.Helper()
	imp := decision.service.Import
	getsTraffic := slices.ContainsFunc(decision.service.Slices, func(slice *model.Slice) bool {
		droppedByProxy := imp.Traffic.NodeOnly && !imp.Headless && !slice.In("east")
		listed := decision.InAnswers(slice) || len(decision.Ports(slice)) > 0
		return slice.In(verdict.Cluster) && slice.Endpoints[0].Ready && listed && !droppedByProxy
	})
	if verdict.Reason.Serves() != getsTraffic {
		t.Errorf("seed %d: the verdict is %q, and getting traffic is %t", seed, verdict, getsTraffic)
	}
}
