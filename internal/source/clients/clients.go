// Package clients finds a DNS client's node and zone from its address. Writers publish immutable copies, so a lookup takes no lock.
package clients

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/utils/third_party/forked/golang/btree"
)

const degree = 16

// Table knows where pods and nodes are.
type Table struct {
	Pods, Nodes *Set
}

// NewTable returns an empty table.
func NewTable() *Table { return &Table{Pods: newSet(), Nodes: newSet()} }

// Locate returns the node and zone of the client at addr. The node is "" if no known pod or node has that address.
func (t *Table) Locate(addr netip.Addr) (node, zone string) {
	// A node's own address comes first: its host-network pods have it too, and so may a stale pod object.
	client := t.Nodes.at(addr)
	if client != nil {
		return client.Node, client.Zone
	}
	pod := t.Pods.at(addr)
	if pod == nil {
		return "", ""
	}
	host, ok := t.Nodes.current.Load().byKey.Get(entry{key: model.Key{Name: pod.Node}})
	if ok {
		zone = host.client.Zone
	}
	return pod.Node, zone
}

// Set holds either the pods or the nodes.
type Set struct {
	// mu guards draft.
	mu      sync.Mutex
	draft   index
	current atomic.Pointer[index]
}

type index struct {
	byKey, byAddr *btree.BTree[entry]
}

type entry struct {
	key    model.Key
	client *model.Client
	// addr is set only in the entries of byAddr.
	addr *netip.Addr
}

func newSet() *Set {
	set := &Set{}
	set.Replace(nil)
	return set
}

// Replace sets the whole content.
func (s *Set) Replace(all map[model.Key]*model.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draft = index{
		byKey:  btree.New(degree, func(a, b entry) bool { return a.key.Compare(b.key) < 0 }),
		byAddr: btree.New(degree, newestFirst),
	}
	for key, client := range all {
		s.draft.add(key, client)
	}
	s.publish()
}

// Put stores a client, or removes it when it is nil.
func (s *Set) Put(key model.Key, client *model.Client) {
	s.PutAll(map[model.Key]*model.Client{key: client})
}

// PutAll makes all the changes before a query can see one.
func (s *Set) PutAll(changes map[model.Key]*model.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := false
	for key, client := range changes {
		changed = s.put(key, client) || changed
	}
	if changed {
		s.publish()
	}
}

func (s *Set) put(key model.Key, client *model.Client) (changed bool) {
	old, existed := s.draft.byKey.Get(entry{key: key})
	if existed && client != nil && same(old.client, client) {
		// Most updates to pods and nodes change nothing that we keep.
		return false
	}
	if existed {
		s.draft.byKey.Delete(old)
		for i := range old.client.Addrs {
			s.draft.byAddr.Delete(entry{key, old.client, &old.client.Addrs[i]})
		}
	}
	if client != nil {
		s.draft.add(key, client)
	}
	return true
}

func (s *Set) publish() { s.current.Store(&index{s.draft.byKey.Clone(), s.draft.byAddr.Clone()}) }

func (s *Set) at(addr netip.Addr) (client *model.Client) {
	s.current.Load().byAddr.AscendGreaterOrEqual(entry{addr: &addr}, func(e entry) bool {
		if *e.addr == addr {
			client = e.client
		}
		return false
	})
	return client
}

func (i index) add(key model.Key, client *model.Client) {
	i.byKey.ReplaceOrInsert(entry{key: key, client: client})
	for n := range client.Addrs {
		i.byAddr.ReplaceOrInsert(entry{key, client, &client.Addrs[n]})
	}
}

// newestFirst orders by address. A reused address belongs to its newest holder, and a search key, which has no client, comes before all.
func newestFirst(a, b entry) bool {
	if *a.addr != *b.addr {
		return a.addr.Less(*b.addr)
	}
	if a.client == nil || b.client == nil {
		return b.client != nil
	}
	return cmp.Or(cmp.Compare(b.client.Created, a.client.Created), a.key.Compare(b.key)) < 0
}

func same(a, b *model.Client) bool {
	return a.Node == b.Node && a.Zone == b.Zone && a.Created == b.Created && slices.Equal(a.Addrs, b.Addrs)
}
