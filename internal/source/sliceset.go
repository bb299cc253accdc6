package source

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"
)

// sliceSet holds one service's slices. It defers changes until the list is asked for, so that many changes cost no more than one sort.
type sliceSet struct {
	// sorted is in order of name. Readers keep it, so it is replaced and never edited.
	sorted []*model.Slice
	// pending has the deferred changes by name, with nil for a slice that is removed.
	pending map[string]*model.Slice
	count   int
}

// add adds a slice. The set must not have one of that name.
func (s *sliceSet) add(slice *model.Slice) {
	s.count++
	// Most services have a single slice, and so never need the map.
	if s.count == 1 {
		s.sorted, s.pending = []*model.Slice{slice}, nil
		return
	}
	s.note(slice.Name, slice)
}

// remove removes a slice that the set has, and returns how many are left.
func (s *sliceSet) remove(name string) int {
	s.count--
	s.note(name, nil)
	return s.count
}

func (s *sliceSet) note(name string, slice *model.Slice) {
	if s.pending == nil {
		s.pending = map[string]*model.Slice{}
	}
	s.pending[name] = slice
}

// list returns the slices in order of name. A nil set has none.
func (s *sliceSet) list() []*model.Slice {
	if s == nil {
		return nil
	}
	if s.pending == nil {
		return s.sorted
	}
	next := make([]*model.Slice, 0, s.count)
	rest := s.sorted
	for _, name := range slices.Sorted(maps.Keys(s.pending)) {
		i, found := slices.BinarySearchFunc(rest, name, func(slice *model.Slice, name string) int { return strings.Compare(slice.Name, name) })
		next, rest = append(next, rest[:i]...), rest[i:]
		if found {
			rest = rest[1:]
		}
		if s.pending[name] != nil {
			next = append(next, s.pending[name])
		}
	}
	next = append(next, rest...)
	s.sorted, s.pending = next, nil
	return next
}

// sliceSets has the set of each service that has a slice.
type sliceSets map[model.Key]*sliceSet

// change replaces old by next, either of which may be nil, and returns the services that are affected.
func (all sliceSets) change(old, next *model.Slice) (services []model.Key) {
	if old != nil {
		key := old.ServiceKey()
		if all[key].remove(old.Name) == 0 {
			delete(all, key)
		}
		services = append(services, key)
	}
	if next != nil {
		key := next.ServiceKey()
		all[key] = cmp.Or(all[key], &sliceSet{})
		all[key].add(next)
		services = append(services, key)
	}
	return services
}
