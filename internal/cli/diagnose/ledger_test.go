package diagnose

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"
)

func TestTheLedgerIsComparedWithTheImports(t *testing.T) {
	t.Parallel()
	one, two := netip.MustParseAddr("243.0.0.1"), netip.MustParseAddr("243.0.0.2")
	web := model.Key{Namespace: "demo", Name: "web"}
	held := &ledger.Claim{Addr: one, Owner: web, State: ledger.Held}
	for name, test := range map[string]struct {
		claims []*ledger.Claim
		unseen bool
		want   []string
	}{
		"in step":         {claims: []*ledger.Claim{held, {Addr: two, Owner: web, State: ledger.Quarantined}}},
		"a lost claim":    {want: []string{"problem: ServiceImport demo/web has the address 243.0.0.1, but no claim holds it"}},
		"a hub not known": {unseen: true, want: []string{"unknown: the ledger is on a hub, and was not checked"}},
		"a leak": {
			claims: []*ledger.Claim{held, {Addr: two, Owner: web, State: ledger.Held}},
			want:   []string{"problem: ServiceImport demo/web: 243.0.0.2 is claimed for it, but it is gone or does not have that"},
		},
	} {
		d := &diagnosis{Survey: &survey.Survey{
			Plugin: survey.Plugin{
				Settings: &config.Config{Allocate: true, Pool: pool.Pool{netip.MustParsePrefix("243.0.0.0/24")}},
				Services: map[model.Key]model.Service{web: {Import: &model.Import{Key: web, Addrs: []netip.Addr{one}}}},
			},
			Ledger: survey.Ledger{Claims: test.claims, Unseen: test.unseen},
		}}
		err := d.checkLedger(t.Context())
		var got []string
		for _, finding := range d.finish() {
			got = append(got, string(finding.Severity)+": "+finding.Message)
		}
		if err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q and the error %v", name, got, err)
		}
	}
}
