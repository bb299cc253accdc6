package hub

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// maxAcceptsBytes bounds what a member's Lease says of its namespaces, since every member reads it at each renewal.
const maxAcceptsBytes = 16 << 10

// Accepts is a member's accept-from settings, as it publishes them. The commands use it to tell what each member imports.
type Accepts struct {
	Default    model.AcceptFrom            `json:"default,omitempty"`
	Namespaces map[string]model.AcceptFrom `json:"namespaces,omitempty"`
	// Partial is true if some namespaces were left out for lack of room.
	Partial bool `json:"partial,omitempty"`
}

// AcceptsOf combines the member's default with the value of each namespace that has its own.
func AcceptsOf(fallback model.AcceptFrom, namespaces map[string]model.AcceptFrom) Accepts {
	accepts := Accepts{Default: fallback, Namespaces: maps.Clone(namespaces)}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		size += len(name) + len(namespaces[name])
		if size > maxAcceptsBytes {
			accepts.Partial = true
			delete(accepts.Namespaces, name)
		}
	}
	return accepts
}

// Equal reports whether both say the same.
func (a Accepts) Equal(other Accepts) bool {
	return a.Default == other.Default && a.Partial == other.Partial && maps.Equal(a.Namespaces, other.Namespaces)
}

// Importer describes one of a member's namespaces for the traffic decision, from the member's Lease.
func (s *State) Importer(id, namespace string) traffic.Importer {
	lease := cmp.Or(s.Members[id], &MemberLease{})
	return traffic.Importer{
		ID:         id,
		Properties: lease.Properties,
		AcceptFrom: cmp.Or(lease.Accepts.Namespaces[namespace], lease.Accepts.Default),
	}
}
