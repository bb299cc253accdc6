package hub

import (
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// MaxUnsettled is how many services an inventory can make an exception of.
const MaxUnsettled = 200

// Inventory is a member's statement that its objects on the hub are all that it exports. It travels on the member's Lease.
// Only an inventory makes an export's absence mean anything, since the hub may have been emptied or restored.
type Inventory struct {
	Stamp Stamp `json:"stamp"`
	Digest
	// Restricted is for the exports that have an audience. They are apart because an earlier release does not see them.
	Restricted Digest      `json:"restricted,omitzero"`
	Unsettled  []model.Key `json:"unsettled,omitempty"` // services whose objects are not right yet
}

// Digest stands for some of a member's objects.
type Digest struct {
	Exports string `json:"exports"`           // a hash of the IDs of the export objects
	Through string `json:"through,omitempty"` // the latest resourceVersion among the objects
}

func digestOf(objects []*Object, restricted bool) (digest Digest) {
	var ids []string
	for _, object := range objects {
		if object.Restricted != restricted {
			continue
		}
		if object.Kind == KindExport {
			ids = append(ids, object.ID)
		}
		digest.Through = kube.Latest(digest.Through, object.Version)
	}
	slices.Sort(ids)
	digest.Exports = hash(strings.Join(ids, ""))
	return digest
}

func (d Digest) matches(seen Digest) bool {
	return seen.Exports == d.Exports && !kube.Newer(d.Through, seen.Through)
}

// InventoryOf describes a member's objects.
func InventoryOf(objects []*Object, stamp Stamp) *Inventory {
	inventory := &Inventory{Stamp: stamp, Digest: digestOf(objects, false)}
	if slices.ContainsFunc(objects, func(object *Object) bool { return object.Restricted }) {
		inventory.Restricted = digestOf(objects, true)
	}
	return inventory
}

// Covers is false for a restricted object of a member that says it has none. An earlier release leaves those behind.
func (i *Inventory) Covers(object *Object) bool {
	return !object.Restricted || i.Restricted != Digest{}
}

// Describes reports whether a reader has the same exports as the member saw, and has seen at least as far.
func (i *Inventory) Describes(objects []*Object) bool {
	return i.matches(digestOf(objects, false)) && (i.Restricted == Digest{} || i.Restricted.matches(digestOf(objects, true)))
}
