package diagnose

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/survey/surveytest"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"
	"github.com/clusterset/clusterset/internal/model/routing"
)

type cluster = surveytest.Cluster

func TestOneCauseIsOneFinding(t *testing.T) {
	t.Parallel()
	const all = "; this affects 100 services: shop/web, shop/web-1, shop/web-10 and 97 more$"
	for name, test := range map[string]struct {
		changes []func(cluster)
		// want has a pattern for each finding.
		want []string
	}{
		"healthy": {},
		"a dead hub": {
			[]func(cluster){cluster.KillHub, func(c cluster) {
				delete(c.Services, surveytest.Web)
				delete(c.Derived, surveytest.Web)
			}},
			[]string{"^problem: the controller says that the hub cannot be reached.*" + all},
		},
		"a dead controller": {
			[]func(cluster){cluster.KillController, func(c cluster) { c.Exports.Seen.Members["east"] = hub.Health{Silent: true} }},
			[]string{"^problem: no replica holds the Lease clusterset-controller" + all},
		},
		"a dead member": {
			[]func(cluster){func(c cluster) {
				c.Exports.Seen.Members["east"] = hub.Health{Silent: true, Reach: model.Unreachable}
				c.Exports.Seen.Probes["east"] = clusterstate.Probe{Reach: model.Unreachable, Failure: "10.1.0.9:9154: no reply"}
			}},
			[]string{`^problem: the member east is silent on the hub and unreachable \(10.1.0.9:9154: no reply\)`},
		},
		"a member that has never answered": {
			[]func(cluster){func(c cluster) {
				c.Exports.Seen.Probes["east"] = clusterstate.Probe{Addrs: []netip.AddrPort{netip.MustParseAddrPort("10.1.0.9:9154")}}
			}},
			[]string{"^note: the member east is unprobed .*judged by the Lease"},
		},
		"a dead allocator": {
			[]func(cluster){cluster.KillAllocator, cluster.Unassign},
			[]string{"^problem: no replica holds the Lease clusterset-allocator.*" + all},
		},
		"a dead allocator whose statuses remain": {
			[]func(cluster){cluster.KillAllocator, func(c cluster) { delete(c.Derived, surveytest.Web) }},
			[]string{"^problem: no replica holds the Lease clusterset-allocator.*" + all},
		},
		"refused copies": {[]func(cluster){cluster.RefuseCopies}, []string{"^problem: .* ResourceQuota shop/tight .*" + all}},
		"refused slices and copies": {
			[]func(cluster){cluster.RefuseSlices, cluster.RefuseCopies, func(c cluster) { delete(c.Objects, surveytest.Web) }},
			[]string{"^problem: .* ResourceQuota shop/tight .*" + all},
		},
		"a full pool": {
			[]func(cluster){cluster.Unassign, func(c cluster) {
				c.Settings.Pool = pool.Pool{netip.MustParsePrefix("243.0.0.0/30")}
				for _, addr := range []string{"243.0.0.1", "243.0.0.2"} {
					c.Ledger.Claims = append(c.Ledger.Claims, &ledger.Claim{Addr: netip.MustParseAddr(addr), State: ledger.Quarantined})
				}
			}},
			[]string{"^problem: the pool 243.0.0.0/30 is full.*" + all},
		},
		"two causes": {
			[]func(cluster){cluster.KillController, func(c cluster) {
				c.Services[surveytest.Web].Import.Routing = routing.Status{State: routing.NotRouted}.String()
			}},
			[]string{"clusterset-controller" + all, "^problem: ServiceImport shop/web: no Service routes 10.96.0.1$"},
		},
	} {
		d := &diagnosis{Survey: surveytest.Healthy(100, func(c cluster) {
			c.Exports.OnHub = &hub.State{Members: map[string]*hub.MemberLease{"west": {}}}
			for _, change := range test.changes {
				change(c)
			}
			if c.Exports.Seen.Fault != "" {
				c.Exports.OnHub = nil
			}
		})}
		err := errors.Join(d.checkHub(t.Context()), d.checkMembers(t.Context()))
		d.judgeAllocator()
		d.judgeController()
		err = errors.Join(err, d.checkLedger(t.Context()), d.checkImports(t.Context()), d.checkExports(t.Context()))
		matches := func(finding judge.Finding, want string) bool {
			return finding.Fix != "" && regexp.MustCompile(want).MatchString(string(finding.Severity)+": "+finding.Message)
		}
		got := d.finish()
		if err != nil || !slices.EqualFunc(got, test.want, matches) {
			t.Errorf("%s: got %.200v and the error %v", name, got, err)
		}
	}
}
