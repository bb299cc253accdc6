package explain

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/cli/survey/surveytest"
)

type cluster = surveytest.Cluster

// In each case, says and never are patterns for the explanation as JSON.
func TestWhatIsSaidOfAService(t *testing.T) {
	t.Parallel()
	web := surveytest.Web
	both := func(first, second func(cluster)) func(cluster) {
		return func(c cluster) {
			first(c)
			second(c)
		}
	}
	theirs := func(c cluster) {
		c.Services[web].Import.Ours = false
		clear(c.Exports.Exports)
	}
	dropImport := func(c cluster) { clear(c.Services) }
	for name, test := range map[string]struct {
		change      func(cluster)
		stale       bool
		says, never string
	}{
		"healthy":           {cluster.Unchanged, false, `10.96.0.1.*"Exported".*east is live; west is live.*"reason":"chosen"`, "warning"},
		"a dead controller": {cluster.KillController, true, `10.96.0.1.*no replica of the controller.*Unknown.*east is unknown`, "Exported|live"},
		"the same, for another controller's import": {both(cluster.KillController, theirs), false, "east is live", "warning"},
		"the same, with no import":                  {both(cluster.KillController, dropImport), true, "no_import.*but no replica of the controller", "Exported"},
		"no controller of ours":                     {both(theirs, func(c cluster) { c.Exports.Controller = survey.Controller{} }), false, "east is live", "Hub"},
		"a dead hub":                                {cluster.KillHub, false, `"warning":"the controller says that the hub cannot be reached`, "why"},
		"a dead allocator":                          {cluster.KillAllocator, false, `"warning":".*may be out of date: no replica of the plugin holds`, "why"},
		"the same, with its Service deleted": {
			both(cluster.KillAllocator, func(c cluster) { clear(c.Derived) }), false, `"warning":"no Service routes 10.96.0.1, .* is gone.*no replica`, "why",
		},
		"Leases that are hidden": {both(cluster.KillAllocator, func(c cluster) { c.LeasesHidden = true }), false, "10.96.0.1", "no replica"},
		"refused copies":         {cluster.RefuseCopies, false, `"warning":".*ResourceQuota shop/tight.*edit resourcequota tight`, "grant"},
		"refused slices":         {cluster.RefuseSlices, false, `"warning":".*ResourceQuota shop/tight.*edit resourcequota tight`, "grant"},
		"a refused Service": {
			both(cluster.Unassign, func(c cluster) { c.FillQuota("services") }), false, "waiting_for_address.*ResourceQuota shop/tight", "warning",
		},
		"only remote pods, and Local": {
			func(c cluster) { c.Services[web].Import.Traffic.NodeOnly = true }, false, "reaches nothing: internalTrafficPolicy.*other_nodes", "chosen",
		},
	} {
		got := Name(surveytest.Healthy(1, test.change), "web.shop.svc.clusterset.local.")
		text, err := json.Marshal(got)
		if err != nil || got.Stale != test.stale || !regexp.MustCompile(test.says).Match(text) || regexp.MustCompile(test.never).Match(text) {
			t.Errorf("%s: got %s and the error %v", name, text, err)
		}
	}
}

func TestWhyANameHasNoRecords(t *testing.T) {
	t.Parallel()
	v := surveytest.Healthy(2, func(c cluster) {
		headless := c.Services[surveytest.Key(1)]
		headless.Import.Headless = true
		headless.Slices[0].Endpoints[0].Ready = false
	})
	for name, want := range map[string]string{
		"absent":                     "no_import",
		"_x._tcp.web.shop":           "no_such_port",
		"east.web.shop":              reasonNoName,
		"10-1-0-1.east.web-1.shop":   reasonNotReady,
		"nobody.west.web-1.shop":     reasonNoEndpoint,
		"west.web-1.shop":            reasonNoRecords,
		"web.shop.svc.cluster.local": reasonOutside,
	} {
		got := Name(v, complete(name, "shop", v.Zone()))
		if got.Reason != want || got.Fix == "" {
			t.Errorf("%s: got %+v, want %s", name, got, want)
		}
	}
}
