package cache

import (
	"iter"
	"slices"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// Snapshot is the whole zone at one moment. Nothing reachable from it may be written to.
type Snapshot struct {
	Phase model.Phase
	// Serial is the Unix time of the last change.
	Serial uint32
	Totals Totals

	services table[model.Key, *Service]
	// namespaces counts the services that exist in DNS, by namespace.
	namespaces table[string, int]
	pointers   *btree.BTree[pointer]
}

// Service returns the named service, or nil. It may be one that has no name in DNS.
func (s *Snapshot) Service(key model.Key) *Service { return s.services.get(key) }

// All yields every service, in no order.
func (s *Snapshot) All() iter.Seq[*Service] { return s.services.values() }

// Services returns every service, ordered by key.
func (s *Snapshot) Services() []*Service {
	return slices.SortedFunc(s.All(), func(a, b *Service) int { return a.Compare(b.Key) })
}

// HasNamespace reports whether any name exists below the namespace.
func (s *Snapshot) HasNamespace(namespace string) bool { return s.namespaces.get(namespace) > 0 }

// Totals counts what a snapshot holds.
type Totals struct {
	ClusterSetIP, Headless int
	// Ready and Unready count endpoint addresses.
	Ready, Unready int
	// Dropped is indexed like model.DropReasons.
	Dropped [len(model.DropReasons)]int
}

func (t *Totals) add(service *Service, sign int) {
	if service.Headless {
		t.Headless += sign
	} else {
		t.ClusterSetIP += sign
	}
	t.Ready += sign * service.ready
	t.Unready += sign * service.unready
	for _, drop := range service.Dropped {
		t.Dropped[slices.Index(model.DropReasons[:], drop.Reason)] += sign * drop.Count
	}
}
