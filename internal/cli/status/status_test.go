package status

import (
	"fmt"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey/surveytest"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/routing"

	"k8s.io/apimachinery/pkg/labels"
)

type cluster = surveytest.Cluster

func answering(result replica.Result) func([]string) replica.Confirmation {
	return func(names []string) replica.Confirmation {
		confirmation := replica.Confirmation{ByName: map[string]replica.Result{}}
		for _, name := range names {
			confirmation.ByName[name] = result
		}
		return confirmation
	}
}

func TestAServicesRow(t *testing.T) {
	t.Parallel()
	web := surveytest.Web
	lag := func(c cluster) { c.Publish(func(s *routing.Status) { s.Lagging = []string{"east"} }) }
	deleteService := func(c cluster) {
		c.KillAllocator()
		clear(c.Derived)
	}
	drainEast := func(c cluster) { c.Services[web].Import.Members = model.ParseMembers("east=drained") }
	for name, test := range map[string]struct {
		change func(cluster)
		want   string
	}{
		"healthy":            {cluster.Unchanged, "Serving east:1,west:1 Exported"},
		"a dead controller":  {cluster.KillController, "Serving east:1(unknown),west:1(unknown) Unknown"},
		"a dead hub":         {cluster.KillHub, "Serving east:1,west:1 NotReady"},
		"no address":         {cluster.Unassign, "NoAddress east:1,west:1 Exported"},
		"no copies":          {cluster.RefuseCopies, "NoBackend east:1,west:1 Exported"},
		"one copy lacking":   {lag, "OutOfDate east:1,west:1 Exported"},
		"a slice refused":    {cluster.RefuseSlices, "OutOfDate east:1 Exported"},
		"no derived Service": {deleteService, "NotRouted east:1,west:1 Exported"},
		"the same, for a user who cannot see that the allocator is down": {func(c cluster) {
			deleteService(c)
			c.LeasesHidden = true
		}, "NotRouted east:1,west:1 Exported"},
		"a dead allocator":  {cluster.KillAllocator, "OutOfDate east:1,west:1 Exported"},
		"no routing status": {func(c cluster) { c.Services[web].Import.Routing = "" }, "OutOfDate east:1,west:1 Exported"},
		"a weighted address without a Service": {func(c cluster) {
			c.KillAllocator()
			c.Services[web].Import.Weighted = model.WeightedAddrs{"east": model.SplitAddrs("10.96.9.9")}
		}, "NotRouted east:1,west:1 Exported"},
		"a drain not applied": {drainEast, "OutOfDate east:1(drained),west:1 Exported"},
		"a drain applied": {func(c cluster) {
			drainEast(c)
			c.Publish(func(s *routing.Status) { s.Members = c.Services[web].Import.Members })
		}, "Serving east:1(drained),west:1 Exported"},
		"Local, with no pod on a node here": {func(c cluster) {
			c.Services[web].Import.Traffic.NodeOnly = true
		}, "NoBackend east:1,west:1 Exported"},
		"east has lost its ports": {func(c cluster) {
			c.Services[web].Slices[0].Ports = nil
			c.Services[web].Slices[0].PortsLost = true
		}, "Serving east:0,west:1 Exported"},
	} {
		status := Of(surveytest.Healthy(1, test.change), Selection{Labels: labels.Everything()}, answering(replica.Agrees))
		got := fmt.Sprint(status.Imports[0].State, " ", status.Imports[0].ReadyText(), " ", status.Exports[0].State)
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestServingTakesAReplicasWord(t *testing.T) {
	t.Parallel()
	for result, want := range map[replica.Result]string{replica.Differs: "Differs", "": "Unconfirmed"} {
		got := Of(surveytest.Healthy(1, cluster.Unchanged), Selection{Labels: labels.Everything()}, answering(result)).Imports[0].State
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSelection(t *testing.T) {
	t.Parallel()
	v := surveytest.Healthy(3, func(c cluster) { c.Services[surveytest.Web].Import.Labels = map[string]string{"tier": "front"} })
	all := labels.Everything()
	for _, test := range []struct {
		selection        Selection
		imports, exports int
	}{
		{Selection{"", "", all}, 3, 3},
		{Selection{"other", "", all}, 0, 0},
		{Selection{"shop", "web", all}, 1, 1},
		{Selection{"other", "web", all}, 0, 0},
		{Selection{"other", "web.shop", all}, 1, 1},
		{Selection{"other", "shop/web", all}, 1, 1},
		{Selection{"shop", "", labels.Set{"tier": "front"}.AsSelector()}, 1, 0},
	} {
		got := Of(v, test.selection, answering(replica.Agrees))
		if len(got.Imports) != test.imports || len(got.Exports) != test.exports {
			t.Errorf("%+v: got %v and %v", test.selection, got.Imports, got.Exports)
		}
	}
}
