package traffic

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

// steered returns a service of five clusters. East and north are in eu, south and west in us, and other has no region.
// A cluster has one ready endpoint, but west has three. Each has an address of its own.
func steered(t *testing.T, prefer string, minReady int32, members, weights string) model.Service {
	t.Helper()
	service := serviceOf("", members, "east http, north http, other http, south http, west http")
	west := service.Slices[4]
	west.Endpoints = slices.Repeat(west.Endpoints, 3)
	imp := service.Import
	imp.Traffic = model.Traffic{Prefer: prefer, MinReady: minReady}
	imp.Properties = model.Properties{"region": {"east": "eu", "north": "eu", "south": "us", "west": "us"}}
	imp.Weighted = model.ParseWeightedAddrs("east=10.96.0.1 north=10.96.0.2 other=10.96.0.3 south=10.96.0.4 west=10.96.0.5")
	var err error
	imp.Weights, err = model.ParseWeights(weights)
	if err != nil {
		t.Fatal(err)
	}
	return service
}

func TestOrderAndWeightsInEast(t *testing.T) {
	t.Parallel()
	const onlyTwo = ",north=0,other=0,south=0"
	for name, test := range map[string]struct {
		prefer           string
		minReady         int32
		members, weights string
		// want has the percentage of each cluster that serves.
		want string
	}{
		"by endpoints":              {want: "east 14, north 14, other 14, south 14, west 43"},
		"my region":                 {prefer: "region", want: "east 50, north 50"},
		"local, then my region":     {prefer: "local, region", want: "east 100"},
		"local is drained":          {prefer: "local, region", members: "east=drained", want: "north 100"},
		"the region is down":        {prefer: "local, region", members: "east=drained,north=unreachable", want: "other 20, south 20, west 60"},
		"another region":            {prefer: "region=us", want: "south 25, west 75"},
		"active":                    {prefer: "cluster=west, cluster=south", want: "west 100"},
		"standby":                   {prefer: "cluster=west, cluster=south", members: "west=unreachable", want: "south 100"},
		"stale keeps its tier":      {prefer: "cluster=west, cluster=south", members: "west=disconnected", want: "west 100"},
		"and is last within it":     {prefer: "region=us", members: "west=disconnected", want: "south 100"},
		"a tier with nobody":        {prefer: "region=mars, cluster=south", want: "south 100"},
		"enough":                    {prefer: "cluster=west, region", minReady: 3, want: "west 100"},
		"too few":                   {prefer: "cluster=west, region", minReady: 4, want: "east 20, north 20, west 60"},
		"too few in all tiers":      {prefer: "local", minReady: 99, members: "west=silent", want: "east 25, north 25, other 25, south 25"},
		"weights, whatever pods":    {weights: "east=90,west=10" + onlyTwo, want: "east 90, west 10"},
		"the others count as 100":   {weights: "west=600", want: "east 10, north 10, other 10, south 10, west 60"},
		"within the tier":           {prefer: "region", weights: "east=300,west=1000", want: "east 75, north 25"},
		"0 counts as a drain":       {prefer: "local, region", weights: "east=0", want: "north 100"},
		"0 stands in for the dead":  {members: "east=unreachable", weights: "east=100,west=0" + onlyTwo, want: "north 17, other 17, south 17, west 50"},
		"a drained one comes first": {members: "east=drained", weights: "east=100,west=0" + onlyTwo, want: "east 100"},
	} {
		var got []string
		for _, verdict := range Decide(steered(t, test.prefer, test.minReady, test.members, test.weights), "east").Verdicts() {
			if verdict.Reason.Serves() || verdict.Share > 0 {
				got = append(got, fmt.Sprintf("%s %.0f", verdict.Cluster, verdict.Share))
			}
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAnImporterWithoutThePropertyPrefersNobody(t *testing.T) {
	t.Parallel()
	for _, importer := range []string{"other", ""} {
		for _, verdict := range Decide(steered(t, "region", 1, "", ""), importer).Verdicts() {
			if verdict.Tier != 2 || verdict.Reason != Chosen {
				t.Errorf("in %q: got %+v", importer, verdict)
			}
		}
	}
}

func TestWithoutAnAddressForEachClusterTheAnswerIsPlain(t *testing.T) {
	t.Parallel()
	service := steered(t, "", 1, "", "east=1,other=0")
	service.Import.Addrs = model.SplitAddrs("243.0.0.1")
	delete(service.Import.Weighted, "other")
	if d := Decide(service, "east"); d.LacksAddresses() || len(d.Weights(model.IPv4)) != 4 {
		t.Errorf("without one that is not needed, got %v", d.Weights(model.IPv4))
	}
	delete(service.Import.Weighted, "west")
	if d := Decide(service, "east"); !d.LacksAddresses() || len(d.Weights(model.IPv4)) != 4 {
		t.Errorf("without one that is needed, got %v", d.Weights(model.IPv4))
	}
	clear(service.Import.Weighted)
	if d := Decide(service, "east"); !d.LacksAddresses() || len(d.Weights(model.IPv4)) != 0 {
		t.Errorf("without any, got %v", d.Weights(model.IPv4))
	}
}
