package clients

import (
	"net/netip"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

func TestAnAddressBelongsToItsNodeOrElseItsNewestPod(t *testing.T) {
	t.Parallel()
	addr := netip.MustParseAddr("10.0.0.1")
	table := NewTable()
	expect := func(want string) {
		t.Helper()
		node, zone := table.Locate(addr)
		if node+"/"+zone != want {
			t.Errorf("got %s/%s, want %s", node, zone, want)
		}
	}
	expect("/")
	table.Nodes.Put(model.Key{Name: "two"}, &model.Client{Node: "two", Zone: "b"})
	table.Pods.Put(model.Key{Name: "new"}, &model.Client{Node: "two", Addrs: []netip.Addr{addr}, Created: 2})
	table.Pods.Put(model.Key{Name: "old"}, &model.Client{Node: "one", Addrs: []netip.Addr{addr}, Created: 1})
	expect("two/b")
	table.Pods.Put(model.Key{Name: "new"}, nil)
	expect("one/")
	table.Nodes.Put(model.Key{Name: "three"}, &model.Client{Node: "three", Zone: "c", Addrs: []netip.Addr{addr}})
	expect("three/c")
}
