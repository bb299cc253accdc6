package allocator

import (
	"net/netip"
	"os"
	"testing"

	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"
	"github.com/clusterset/clusterset/internal/source"
)

func TestAddressesStayWhenAReloadMovesTheLedger(t *testing.T) {
	t.Parallel()
	store := source.NewStore(logs.Logger{})
	if _, err := store.ReadFiles([]string{"../examples"}); err != nil {
		t.Fatal(err)
	}
	broken := t.TempDir()
	for i, dir := range []string{"", broken, t.TempDir()} {
		file, err := ledger.OpenFile(dir)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		// A folder in the ledger's place makes every write fail, even for root.
		if dir == broken {
			if err := os.Mkdir(dir+"/ledger.jsonl", 0o700); err != nil {
				t.Fatal(err)
			}
		}
		NewStandalone(Options{Pool: pool.Pool{netip.PrefixFrom(netip.AddrFrom4([4]byte{243, byte(i), 0, 0}), 16)}}, store, file, logs.Logger{})
		changes, _ := store.Subscribe(source.Filter{}, model.Live).Poll()
		got := model.JoinAddrs(changes.Services[model.Key{Namespace: "demo", Name: "web"}].Addrs())
		if got != "243.0.61.42" {
			t.Fatalf("with the ledger in %q: got %q", dir, got)
		}
	}
}
