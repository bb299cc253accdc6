package footprint

import (
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

func TestOnlyOurAddressesLeaveAnImport(t *testing.T) {
	t.Parallel()
	key := model.Key{Namespace: "shop", Name: "web"}
	const v4, v6 = "243.0.0.1", "fd00::1"
	record := &hub.Record{Service: key, Addrs: model.SplitAddrs(v4 + "," + v6), Holds: map[string]hub.Hold{
		"east": {Families: []model.Family{model.IPv4}, Addrs: model.SplitAddrs(v4)},
		"west": {Addrs: model.SplitAddrs(v6)}, // West's import came with this address.
	}}
	holdsOf := func(member string) func(*Footprint) {
		return func(f *Footprint) { f.AddHolds(&hub.State{Records: []*hub.Record{record}}, member) }
	}
	noted := func(note string) func(*Footprint) {
		return func(f *Footprint) { f.AddNote(&model.Import{Key: key, Pooled: model.ParseAssigned(note)}) }
	}
	for name, test := range map[string]struct {
		add  func(*Footprint)
		kept string // It is "" if the import must not be changed.
	}{
		"an agreed address":            {holdsOf("east"), `["fd00::1" "junk"]`},
		"a member's own":               {holdsOf("west"), ""},
		"another member's holds":       {holdsOf("north"), ""},
		"a noted address":              {noted("pool " + v6), `["243.0.0.1" "junk"]`},
		"a note whose address is gone": {noted("pool 243.0.0.9"), `["243.0.0.1" "fd00::1" "junk"]`},
		"no note":                      {noted(""), ""},
	} {
		imp := &kube.ServiceImport{}
		imp.Namespace = key.Namespace
		imp.Name = key.Name
		imp.Spec.IPs = []string{v4, v6, "junk"}
		made := New(nil)
		test.add(made)
		kept := ""
		for _, change := range made.PlanRemoval([]*kube.ServiceImport{imp}) {
			_, kept, _ = strings.Cut(strings.TrimSpace(change.Diff), "+spec.ips: ")
		}
		if kept != test.kept {
			t.Errorf("%s: it keeps %s, want %s", name, kept, test.kept)
		}
	}
}
