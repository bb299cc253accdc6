package hub

import (
	"iter"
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

func digestOf(objects iter.Seq[*Object], restricted bool) (digest Digest) {
	var ids []string
	found := false
	for object := range objects {
		if object.Restricted != restricted {
			continue
		}
		found = true
		if object.Kind == KindExport {
			ids = append(ids, object.ID)
		}
		digest.Through = kube.Latest(digest.Through, object.Version)
	}
	if restricted && !found {
		return Digest{}
	}
	slices.Sort(ids)
	digest.Exports = hash(strings.Join(ids, ""))
	return digest
}

func (d Digest) matches(seen Digest) bool {
	return seen.Exports == d.Exports && !kube.Newer(d.Through, seen.Through)
}

// InventoryOf describes a member's objects. It needs only their names and versions.
func InventoryOf(objects iter.Seq[*Object], stamp Stamp) *Inventory {
	return &Inventory{Stamp: stamp, Digest: digestOf(objects, false), Restricted: digestOf(objects, true)}
}

// HasRestricted is false for a member that says it has no restricted object. An earlier release leaves those behind.
func (i *Inventory) HasRestricted() bool { return i.Restricted != Digest{} }

// Matches reports whether a reader, whose own inventory of the member is given, has the same exports and has seen at least as far.
func (i *Inventory) Matches(seen *Inventory) bool {
	return i.matches(seen.Digest) && (!i.HasRestricted() || i.Restricted.matches(seen.Restricted))
}
