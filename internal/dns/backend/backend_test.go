package backend

import (
	"net/netip"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model/pool"
)

func open(t *testing.T, change func(*config.Config)) (*Backend, *View) {
	t.Helper()
	settings := config.Defaults()
	settings.Manifests = []string{"../../../examples"}
	change(settings)
	b := New(logs.Logger{})
	t.Cleanup(b.Close)
	view, err := b.Open(settings)
	if err != nil {
		t.Fatal(err)
	}
	return b, view
}

func TestAReloadKeepsWhatItsSettingsDoNotChange(t *testing.T) {
	old, before := open(t, func(*config.Config) {})
	_, sameView := open(t, func(c *config.Config) {
		c.TTL = 60
		c.Allocate = true
		c.Pool = pool.Pool{netip.MustParsePrefix("243.0.0.0/24")}
	})
	_, filtered := open(t, func(c *config.Config) { c.Filter.Namespaces = []string{"other"} })
	old.Close()
	_, afterTheReload := open(t, func(*config.Config) {})
	if sameView != before || afterTheReload != before || filtered == before || filtered.store != before.store {
		t.Error("a view or a source is shared when it should not be, or is not when it should")
	}
	if len(before.Load().Services()) != 2 || len(filtered.Load().Services()) != 0 {
		t.Errorf("the views have %d and %d services", len(before.Load().Services()), len(filtered.Load().Services()))
	}
}
