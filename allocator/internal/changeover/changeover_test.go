package changeover

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
)

// oneImport is the API server's side of one import, and a pool that takes over the addresses of its range.
type oneImport struct {
	mode.Pool
	assignee.ImportAPI
	imports *assignee.Imports
	ips     string
}

func (o *oneImport) SetIPs(_ context.Context, key model.Key, _ string, ips []string, _ map[string]*string) error {
	o.ips = strings.Join(ips, ",")
	// The test ends with this write, so any change will do to end the wait for the cache.
	o.imports.Put(key, nil)
	return nil
}

func (*oneImport) Sync(context.Context, model.Key) error { return nil }

func (*oneImport) Assigned(*assignee.Assignee) []netip.Addr { return nil }

func (*oneImport) TakeOver(_ *assignee.Assignee, addr netip.Addr) (next netip.Addr, decided bool) {
	if netip.MustParsePrefix("243.0.0.0/24").Contains(addr) {
		return addr, true
	}
	return netip.Addr{}, true
}

func TestOnlyWhatWeGaveAndNoLongerMaintainIsWithdrawn(t *testing.T) {
	t.Parallel()
	addrs := model.SplitAddrs("243.0.0.1,fd00::1")
	first, second := slices.Clip(addrs[:1]), addrs[1:]
	for name, test := range map[string]struct {
		imp    model.Import
		hidden bool
		want   string
	}{
		"they came with it":        {want: "243.0.0.1,fd00::1"},
		"this mode gave one":       {imp: model.Import{Pooled: model.Assigned{Mode: model.ModePool, Addrs: second}}, want: "243.0.0.1,fd00::1"},
		"a Service's":              {imp: model.Import{Derived: model.Derived{Service: "derived", Addrs: first}}, want: "fd00::1"},
		"a Service's, filtered":    {imp: model.Import{Derived: model.Derived{Service: "derived", Addrs: first}}, hidden: true, want: "243.0.0.1,fd00::1"},
		"a hub's, one in our pool": {imp: model.Import{Pooled: model.Assigned{Mode: model.ModeHub, Addrs: addrs}}, want: "243.0.0.1"},
		"now another controller's": {imp: model.Import{Pooled: model.Assigned{Mode: model.ModePool, Addrs: first}, Foreign: true}, want: "fd00::1"},
	} {
		api := &oneImport{ips: model.JoinAddrs(addrs)}
		api.imports = assignee.NewImports(api, nil)
		test.imp.Addrs = addrs
		api.imports.Put(test.imp.Key, assignee.Of(model.Service{Import: &test.imp, Hidden: test.hidden}, false))
		env := mode.Env{Imports: api.imports, Reporter: reconcile.NewReporter(nil, logs.Logger{}, func(string) {})}
		err := Wrap(env, model.ModePool, api).Sync(t.Context(), test.imp.Key)
		if err != nil || api.ips != test.want {
			t.Errorf("%s: spec.ips is %q, with the error %v", name, api.ips, err)
		}
	}
}
