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
	Stamp     Stamp       `json:"stamp"`
	Exports   string      `json:"exports"`             // a digest of the IDs of its export objects
	Through   string      `json:"through,omitempty"`   // the latest resourceVersion among its objects
	Unsettled []model.Key `json:"unsettled,omitempty"` // services whose objects are not right yet
}

// InventoryOf describes a member's objects.
func InventoryOf(objects []*Object, stamp Stamp) *Inventory {
	inventory := &Inventory{Stamp: stamp}
	var ids []string
	for _, object := range objects {
		if object.Kind == KindExport {
			ids = append(ids, object.ID)
		}
		inventory.Through = kube.Latest(inventory.Through, object.Version)
	}
	slices.Sort(ids)
	inventory.Exports = hash(strings.Join(ids, ""))
	return inventory
}

// Describes reports whether a reader has the same exports as the member saw, and has seen at least as far.
func (i *Inventory) Describes(objects []*Object) bool {
	seen := InventoryOf(objects, i.Stamp)
	return seen.Exports == i.Exports && !kube.Newer(i.Through, seen.Through)
}
