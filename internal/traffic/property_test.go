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
		for word := range strings.FieldsSeq(one("", "", "", "disconnected", "silent", "unreachable", "silent unreachable") + " " + some("drained")) {
			members = append(members, cluster+"="+word)
		}
	}
	service := serviceOf("admin "+some("headless", "node-only"), strings.Join(members, ","), strings.Join(all, ","))
	service.Import.Traffic.Prefer = one("", "", "local", "cluster=west, local", "cluster=north")
	service.Import.Traffic.MinReady = random.Int32N(4)
	service.Import.Weights, _ = model.ParseWeights(one("", "", "east=0", "east=90,north=0,west=10", "east=0,north=0,west=0"))
	return service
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
		if !reflect.DeepEqual(Decide(service, "east").Verdicts(), verdicts) {
			t.Errorf("seed %d: the order of the slices matters", seed)
		}
	}
	// TestManualFailover has the remaining reason.
	seen[Standby] = true
	if len(seen) != len(reasons) {
		t.Errorf("the seeds reach only the reasons %v", seen)
	}
}

// checkRoute compares the decision with the four steps, taken one after another.
func checkRoute(t *testing.T, seed uint64, decision Decision, family model.Family, port model.Port) {
	t.Helper()
	imp := decision.service.Import
	reached := slices.DeleteFunc(slices.Clone(decision.service.Slices), func(slice *model.Slice) bool {
		return slice.Family != family || !slices.Contains(slice.Ports, port) || !slice.Endpoints[0].Ready
	})
	want := inOrder(imp, healthiest(imp, reached))
	weighted := slices.DeleteFunc(slices.Clone(want), func(slice *model.Slice) bool { return imp.Weights.Of(slice.Cluster) == 0 })
	if len(weighted) > 0 {
		want = weighted
	}
	checkWeightedAddresses(t, seed, decision, reached, port)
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

func healthiest(imp *model.Import, reached []*model.Slice) (kept []*model.Slice) {
	for _, class := range []string{
		"live disconnected",
		"drained disconnected,drained",
		"unreachable",
		"silent silent,unreachable",
		"drained,unreachable drained,silent drained,silent,unreachable",
	} {
		if len(kept) == 0 {
			kept = slices.DeleteFunc(slices.Clone(reached), func(slice *model.Slice) bool {
				state := imp.Members[slice.Cluster]
				if imp.Weights.Of(slice.Cluster) == 0 {
					state |= model.MemberDrained
				}
				return !slices.Contains(strings.Fields(class), state.String())
			})
		}
	}
	return kept
}

// tiersInEast has the clusters in each tier of the orders that randomService gives.
var tiersInEast = map[string][]string{
	"":                    {"east north west"},
	"local":               {"east", "north west"},
	"cluster=west, local": {"west", "east", "north"},
	"cluster=north":       {"north", "east west"},
}

// inOrder takes each tier's current slices, and then its stale ones, until there are enough. Each slice has one endpoint.
func inOrder(imp *model.Import, healthy []*model.Slice) (kept []*model.Slice) {
	enough := max(1, int(imp.Traffic.MinReady))
	if imp.Traffic.Prefer == "" {
		enough = 1
	}
	for _, tier := range tiersInEast[imp.Traffic.Prefer] {
		for _, stale := range []bool{false, true} {
			if len(kept) < enough {
				kept = append(kept, slices.DeleteFunc(slices.Clone(healthy), func(slice *model.Slice) bool {
					return !strings.Contains(tier, slice.Cluster) || imp.Members[slice.Cluster].Is(model.MemberDisconnected) != stale
				})...)
			}
		}
	}
	return kept
}

// checkWeightedAddresses makes sure that each cluster's address leads to that cluster if it gets traffic, and else to those that do.
func checkWeightedAddresses(t *testing.T, seed uint64, decision Decision, reached []*model.Slice, port model.Port) {
	t.Helper()
	served := func(by Decision) []*model.Slice {
		return slices.DeleteFunc(slices.Clone(reached), func(slice *model.Slice) bool { return !slices.Contains(by.Ports(slice), port) })
	}
	for _, cluster := range clusters {
		want := slices.DeleteFunc(served(decision), func(slice *model.Slice) bool { return !slice.In(cluster) })
		if len(want) == 0 || !decision.CanWeigh() {
			want = served(decision)
		}
		if !slices.Equal(served(decision.For(cluster)), want) {
			t.Errorf("seed %d: %s's address leads to %v for %s", seed, cluster, served(decision.For(cluster)), port.Name)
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
