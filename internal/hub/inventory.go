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
	// Restricted is for the exports that have an export-to. They are apart because a reader that does not know export-to does not see them.
	Restricted Digest `json:"restricted,omitzero"`
	// Unsettled lists the services that the member has yet to publish as they are. The inventory says nothing about them.
	Unsettled []model.Key `json:"unsettled,omitempty"`
}

// Digest stands for some of a member's objects.
type Digest struct {
	// Exports is a hash of the IDs of the export objects, and Through is the latest resourceVersion among all the objects.
	Exports string `json:"exports"`
	Through string `json:"through,omitempty"`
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

// HasRestricted reports whether the member has any export with an export-to. If it has none, such objects on the hub are leftovers.
func (i *Inventory) HasRestricted() bool { return i.Restricted != Digest{} }

// Matches compares the inventory with one that a reader has made from its own cache. They match if the reader has the same exports, and
// has seen at least as late a resourceVersion.
func (i *Inventory) Matches(seen *Inventory) bool {
	return i.matches(seen.Digest) && (!i.HasRestricted() || i.Restricted.matches(seen.Restricted))
}
