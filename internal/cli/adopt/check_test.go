package adopt

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/survey/surveytest"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"

	"k8s.io/apimachinery/pkg/util/sets"
)

// lighthouses returns an adoption of one import that is Lighthouse's, with the clusterset IP 10.96.0.1 and slices from east and west.
func lighthouses(change func(surveytest.Cluster)) *Adoption {
	v := surveytest.Healthy(1, func(c surveytest.Cluster) {
		service := c.Services[surveytest.Web]
		service.Import.Ours = false
		c.Settings.Pool = pool.Pool{netip.MustParsePrefix("10.96.0.0/24")}
		c.Exports.OnHub = &hub.State{}
		for _, slice := range service.Slices {
			slice.ServiceIPs = true
			c.Exports.OnHub.Objects = append(c.Exports.OnHub.Objects, hub.NewExport(slice.Cluster, surveytest.Web, &hub.Export{}))
		}
		change(c)
	})
	return &Adoption{survey: v, services: v.Imports()}
}

func TestAnAdoptionIsRefusedIfANameWouldNotKeepWorking(t *testing.T) {
	t.Parallel()
	type cluster = surveytest.Cluster
	web := surveytest.Web
	easts := func(c cluster) *hub.Export { return c.Exports.OnHub.Objects[0].Export }
	for want, change := range map[string]func(cluster){
		"<nil>":                             cluster.Unchanged,
		`no export from "east"`:             func(c cluster) { c.Exports.OnHub.Objects = c.Exports.OnHub.Objects[1:] },
		"that reaches this cluster":         func(c cluster) { easts(c).To = model.Audience{"cluster=north"} },
		"east publishes no endpoints, as x": func(c cluster) { easts(c).Withheld = "x" },
		"has another type":                  func(c cluster) { c.Services[web].Import.Headless = true },
		"with Globalnet":                    func(c cluster) { c.Services[web].Slices[0].Globalnet = true },
		"another internalTrafficPolicy":     func(c cluster) { c.Services[web].Import.Traffic.NodeOnly = true },
		"another trafficDistribution":       func(c cluster) { c.Services[web].Import.Traffic.Distribution = model.PreferClose },
		"its traffic would reach nothing": func(c cluster) {
			c.Settings.Pool, c.Settings.Allocate, c.Exports.Seen.ClusterID = nil, true, "north"
			easts(c).Service.InternalTrafficPolicy = "Local"
		},
		"it has IPv6, and no export": func(c cluster) {
			c.Services[web].Import.Families, easts(c).Service.Families = model.Families[:], model.Families[:1]
		},
		"it has IPv6, and the pool has no such range": func(c cluster) {
			c.Services[web].Import.Families, c.Services[web].Import.Addrs = model.Families[:], nil
		},
		"the pool does not cover":              func(c cluster) { c.Settings.Pool = nil },
		"needs a clusterset IP that is routed": func(c cluster) { c.Services[web].Import.Addrs = nil },
	} {
		if got := fmt.Sprint(lighthouses(change).checkServices()); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnAdoptionGoesByHowBothSidesAreSetUp(t *testing.T) {
	t.Parallel()
	for want, given := range map[string]setting{
		"annotate its export with clusterset.local/endpoint-addresses=10.1.0.1": {globalnet: true},
		"does not import into its namespace":                                    {unselected: sets.New("shop")},
	} {
		a := lighthouses(surveytest.Cluster.Unchanged)
		a.setting = given
		if got := fmt.Sprint(a.checkServices()); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARepeatedRunKeepsTheMarkOfTheFirst(t *testing.T) {
	t.Parallel()
	addrs := []netip.Addr{netip.MustParseAddr("243.0.0.1")}
	for name, test := range map[string]struct {
		imp  model.Import
		want model.Adoption
	}{
		"headless":                   {model.Import{Headless: true}, model.AdoptingSlices},
		"with a clusterset IP":       {model.Import{Addrs: addrs}, model.AdoptingSlices},
		"without one":                {model.Import{}, model.AdoptingServiceIPs},
		"given one by the first run": {model.Import{Addrs: addrs, Ours: true, Adopting: model.AdoptingServiceIPs}, model.AdoptingServiceIPs},
		"already answered from ours": {model.Import{Addrs: addrs, Ours: true}, ""},
	} {
		if got := adoptionOf(model.Service{Import: &test.imp}); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
