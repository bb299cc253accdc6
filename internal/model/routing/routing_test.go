package routing

import (
	"net/netip"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/pool"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

var (
	web     = model.ParseKey("shop/web")
	derived = marks.DerivedKey(web).Name
	drained = model.ParseMembers("west=drained")
)

func TestVersionOneStillOpens(t *testing.T) {
	t.Parallel()
	fixture, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := Status{
		State:   OutOfDate,
		Service: derived,
		Addrs:   model.SplitAddrs("10.96.0.5,fd00:96::5"),
		Members: drained,
		Lagging: []string{"east", "west"},
		Cause: Cause{
			"QuotaExceeded",
			"the ResourceQuota shop/slices allows no more than 2 of count/endpointslices.discovery.k8s.io",
			"slices",
		},
		Unweighted: Cause{Reason: "PoolExhausted", Message: "the cluster's Service range is full: add a ServiceCIDR"},
	}
	if got := Parse(string(fixture)); !reflect.DeepEqual(got, want) {
		t.Errorf("it reads as %+v", got)
	}
	if want.String() != strings.TrimSpace(string(fixture)) {
		t.Errorf("it is written as %s", want)
	}
}

func TestWhatCannotBeReadIsNoStatus(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"", "null", "{", `{"state":"Routed"}`, `{"format":2,"state":"Routed"}`, `{"format":1,"state":"Serving"}`,
		`{"format":1,"state":"Routed","addresses":["web"]}`,
	} {
		if got := Parse(text); got.String() != "" {
			t.Errorf("%s reads as %s", text, got)
		}
	}
	if Parse(`{"format":1,"state":"Routed","later":true}`).State != Routed {
		t.Error("a field from a later release hides the status")
	}
}

func TestOnlyAServiceThatLagsHoldsADrainUp(t *testing.T) {
	t.Parallel()
	routed := func(members string, lagging ...string) string {
		return Status{State: Routed, Service: derived, Members: model.ParseMembers(members), Lagging: lagging}.String()
	}
	for name, test := range map[string]struct {
		key, value string
		noAddress  bool
		want       bool
	}{
		"not ours to route":            {want: true},
		"another controller's Service": {key: marks.GatewayService, value: "derived-1", want: true},
		"no Service could be made":     {key: marks.Routing, value: Status{State: NotRouted}.String(), want: true},
		"its Service is gone":          {key: marks.DerivedService, value: derived, noAddress: true, want: true},
		"a Service without a status":   {key: marks.DerivedService, value: derived},
		"the same, with route":         {key: marks.GatewayService, value: derived},
		"a status from before":         {key: marks.Routing, value: routed("")},
		"a status for other states":    {key: marks.Routing, value: routed("east=silent,west=drained")},
		"the member lags":              {key: marks.Routing, value: routed("west=drained", "west")},
		"another member lags":          {key: marks.Routing, value: routed("west=drained", "east"), want: true},
		"applied":                      {key: marks.Routing, value: routed("west=drained"), want: true},
	} {
		imp := &mcs.ServiceImport{}
		imp.Namespace, imp.Name = web.Namespace, web.Name
		imp.Annotations = map[string]string{marks.Members: drained.String(), test.key: test.value}
		if !test.noAddress {
			imp.Spec.IPs = []string{"10.96.0.5"}
		}
		if Reflects(imp, "west") != test.want {
			t.Errorf("%s: want %t", name, test.want)
		}
	}
}

func TestWhatTheCommandsShow(t *testing.T) {
	t.Parallel()
	addrs := model.SplitAddrs("243.0.0.1")
	route := Install{Route: true, Pool: pool.Pool{netip.MustParsePrefix("243.0.0.0/24")}}
	down := route
	down.Down = true
	status := func(state State, cause Cause) Status {
		return Status{State: state, Service: derived, Addrs: addrs, Cause: cause}
	}
	routed, quota := status(Routed, Cause{}), Cause{"QuotaExceeded", "it is full", "tight"}
	lagging := routed
	lagging.Lagging = []string{"west"}
	foreign := Status{State: NotRouted, Cause: Cause{Reason: ReasonForeignAddress, Message: "someone set it"}}
	for name, test := range map[string]struct {
		status       Status
		install      Install
		imp          model.Import
		noBackend    string
		whole        bool
		wantedReport string
	}{
		"all is well":         {status: routed, install: route, wantedReport: "^Serving;;$"},
		"allocate service":    {status: routed, imp: model.Import{Derived: model.Derived{Addrs: addrs}}, wantedReport: "^Serving;;$"},
		"route is off":        {status: routed, install: Install{Pool: route.Pool}, wantedReport: "^;;$"},
		"another controller":  {install: route, imp: model.Import{Foreign: true}, wantedReport: "^;;$"},
		"somebody's address":  {status: foreign, wantedReport: "^NotRouted;no Service routes 243.0.0.1: someone set it;remove spec.ips"},
		"one that is meant":   {status: foreign, imp: model.Import{Allocate: model.Refused}, wantedReport: "^;;$"},
		"never routed":        {install: down, wantedReport: "^NotRouted;no Service routes 243.0.0.1: no replica .*;check that the plugin"},
		"an erased status":    {install: route, imp: model.Import{Derived: model.Derived{ShownAs: derived}}, wantedReport: "^OutOfDate;.*not said"},
		"a refused Service":   {status: Status{State: NotRouted, Cause: quota}, install: route, wantedReport: "^NotRouted;.*full;.*quota tight`"},
		"every copy refused":  {status: status(NoBackend, quota), install: route, wantedReport: "^NoBackend;.*nothing: it is full;raise"},
		"some copies refused": {status: status(OutOfDate, quota), install: route, wantedReport: "^OutOfDate;.*: it is full;raise"},
		"a forged quota":      {status: status(OutOfDate, Cause{Quota: "x; rm"}), install: route, wantedReport: "^OutOfDate;.*describe"},
		"a new drain":         {status: routed, install: route, imp: model.Import{Members: drained}, wantedReport: "^OutOfDate;.*members'"},
		"a member lags":       {status: lagging, install: route, wantedReport: "^OutOfDate;.*members'"},
		"no allocator":        {status: routed, install: down, wantedReport: "^OutOfDate;.*no change.*: no replica .*;check that the plugin"},
		"no pod is ready":     {status: routed, install: route, noBackend: "none", whole: true, wantedReport: "^NoBackend;.*: none;check the"},
		"one port has no pod": {status: routed, install: route, noBackend: "one", wantedReport: "^PartlyServing;.*: one;check the"},
	} {
		test.imp.Key, test.imp.Addrs = web, addrs
		noBackend := func([]netip.Addr) (string, bool) { return test.noBackend, test.whole }
		report := test.status.Judge(model.Service{Import: &test.imp}, test.install, noBackend)
		if got := string(report.State) + ";" + report.Why + ";" + report.Fix; !regexp.MustCompile(test.wantedReport).MatchString(got) {
			t.Errorf("%s: got %q, want %s", name, got, test.wantedReport)
		}
	}
}
