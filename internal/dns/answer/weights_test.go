package answer_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
)

// weightedService has one pod in east, many in west and some in north, in both families. Its weights are 70, 30 and 0.
func weightedService(headless bool, podsInWest int) map[model.Key]model.Service {
	var all []*model.Slice
	for _, four := range []*model.Slice{slice("east", 1), slice("north", 5), slice("west", podsInWest)} {
		six := slice(four.Cluster, 1)
		six.Name += "-6"
		six.Family = model.IPv6
		six.Endpoints[0].Addr = netip.MustParseAddr(fmt.Sprintf("fd00:%d::1", four.Cluster[0]))
		all = append(all, four, six)
	}
	services := service(headless, all...)
	imp := services[key].Import
	imp.Weights = model.Weights{"east": 70, "west": 30, "north": 0}
	if !headless {
		imp.Addrs = model.SplitAddrs("243.0.0.1,fd00:243::1")
		imp.Weighted = model.ParseWeightedAddrs("east=10.101.0.1,fd00:101::1 north=10.110.0.1,fd00:110::1 west=10.119.0.1,fd00:119::1")
	}
	return services
}

// clustersIn returns the clusters whose addresses a reply has. Each address contains the code of its cluster's first letter.
func clustersIn(reply *dns.Msg) (found string) {
	text := fmt.Sprint(reply.Answer, reply.Extra)
	for _, cluster := range []string{"east", "north", "west"} {
		marks := []string{fmt.Sprintf("\t10.%d.", cluster[0]), fmt.Sprintf("\tfd00:%d::", cluster[0]), "." + cluster + "."}
		if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(text, mark) }) {
			found += cluster
		}
	}
	return found
}

func TestEachClustersShareOfLookupsIsItsWeight(t *testing.T) {
	t.Parallel()
	for name, services := range map[string]map[model.Key]model.Service{
		"headless":     weightedService(true, 9),
		"large":        weightedService(true, 1200),
		"ClusterSetIP": weightedService(false, 9),
	} {
		snapshot := snapshotOf(services)
		counts := map[string]int{}
		// The queries come in a fixed pattern, which a plain rotation would fall into step with.
		for range 2000 {
			counts["A "+clustersIn(ask(t, snapshot, dns.TypeA, svc, 512))]++
			counts["AAAA "+clustersIn(ask(t, snapshot, dns.TypeAAAA, svc, 512))]++
			counts["SRV "+clustersIn(ask(t, snapshot, dns.TypeSRV, "_http._tcp."+svc, 512))]++
		}
		for _, kind := range []string{"A ", "AAAA ", "SRV "} {
			east, west := counts[kind+"east"], counts[kind+"west"]
			if east+west != 2000 || east < 1380 || east > 1420 {
				t.Errorf("%s: got %v", name, counts)
			}
		}
	}
}

func TestAClusterWithoutAnAddressTakesOnlyItsOwnShare(t *testing.T) {
	t.Parallel()
	services := weightedService(false, 9)
	services[key].Import.Weights = model.Weights{"east": 90, "west": 9, "north": 1}
	delete(services[key].Import.Weighted, "north")
	snapshot := snapshotOf(services)
	counts := map[string]int{}
	for range 1000 {
		counts[clustersIn(ask(t, snapshot, dns.TypeA, svc, 512))]++
	}
	const plain = ""
	if counts["east"] < 890 || counts["west"] < 85 || counts[plain] < 5 || counts[plain] > 15 {
		t.Errorf("got %v", counts)
	}
}

func TestWeightsTakeNoNameAway(t *testing.T) {
	t.Parallel()
	got := cases.Result(ask(t, snapshotOf(weightedService(true, 1)), dns.TypeA, "10-110-0-1.north."+svc, 512))
	if got != "10.110.0.1" {
		t.Errorf("a pod of weight 0 has %s", got)
	}
	zone := cache.New(options)
	services := weightedService(false, 1)
	for _, want := range []string{svc, "NXDOMAIN"} {
		zone.Apply(model.Live, services, time.Now())
		for _, addr := range []string{"10.101.0.1", "fd00:110::1"} {
			reverse, _ := dns.ReverseAddr(addr)
			if got := cases.Result(ask(t, zone.Load(), dns.TypePTR, reverse, 512)); got != want {
				t.Errorf("%s has the PTR %s, want %s", addr, got, want)
			}
		}
		services = weightedService(false, 1)
		services[key].Import.Weights = nil
	}
}
