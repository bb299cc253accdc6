package cache

import (
	"iter"
	"slices"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// Snapshot is the whole zone at one moment. Nothing reachable from it may be written to.
type Snapshot struct {
	Phase  model.Phase
	Serial uint32 // Unix time of the last change
	Totals Totals

	services *btree.BTree[keyedService]
	pointers *btree.BTree[pointer]
}

// keyedService keeps the key in the tree node, which saves a search one indirection per step.
type keyedService struct {
	key     model.Key
	service *Service
}

// Service returns the named service, or nil. It may be one that has no name in DNS.
func (s *Snapshot) Service(key model.Key) *Service {
	found, _ := s.services.Get(keyedService{key: key})
	return found.service
}

// Services yields every service, ordered by key.
func (s *Snapshot) Services() iter.Seq[*Service] {
	return func(yield func(*Service) bool) {
		s.services.Ascend(func(item keyedService) bool { return yield(item.service) })
	}
}

// HasNamespace reports whether any name exists below the namespace.
func (s *Snapshot) HasNamespace(namespace string) (found bool) {
	s.services.AscendGreaterOrEqual(keyedService{key: model.Key{Namespace: namespace}}, func(item keyedService) bool {
		if item.key.Namespace != namespace {
			return false
		}
		found = item.service.Exists()
		return !found
	})
	return found
}

// Totals counts what a snapshot holds.
type Totals struct {
	ClusterSetIP, Headless int
	Ready, Unready         int                         // endpoint addresses
	Dropped                [len(model.DropReasons)]int // indexed like model.DropReasons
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
