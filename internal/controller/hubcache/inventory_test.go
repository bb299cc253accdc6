package hubcache

import (
	"slices"
	"testing"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

func TestAnInventoryIsConfirmedOnlyByAReaderThatSeesWhatItDescribes(t *testing.T) {
	t.Parallel()
	kept, gone, unsettled := model.ParseKey("shop/kept"), model.ParseKey("shop/gone"), model.ParseKey("shop/unsettled")
	export := hub.NewExport("west", kept, &hub.Export{})
	export.Stamp = 5
	export.Version = "1"
	inventory := hub.InventoryOf(slices.Values([]*hub.Object{export}), 10)
	inventory.Unsettled = []model.Key{unsettled}
	cache := eastsCache()
	cache.Leases.Put(cache.Key(hub.MemberName("west")), &hub.MemberLease{ID: "west", Inventory: inventory})

	if cache.confirm("west") || cache.InventoryOf("west").Withdraws(kept, 5) {
		t.Error("an emptied hub is taken for a withdrawal")
	}
	intake{cache}.Update(stored(t, export))
	record := cache.RecordsOf(kept)[0]
	if !cache.confirm("west") {
		t.Fatal("the inventory is not confirmed")
	}
	intake{cache}.Delete(cache.Key(export.Name()))
	confirmed := cache.InventoryOf("west")
	if !confirmed.Withdraws(gone, 9) || confirmed.Withdraws(gone, 11) || confirmed.Withdraws(kept, 5) || confirmed.Withdraws(unsettled, 9) {
		t.Error("the inventory should withdraw only what is settled, absent and older than itself")
	}
	if confirmed.TrueAsOf(record) != 10 {
		t.Errorf("the export is true as of %d", confirmed.TrueAsOf(record))
	}
}

func TestAnInventoryWithoutRestrictedExportsWithdrawsThoseLeftOnTheHub(t *testing.T) {
	t.Parallel()
	service := model.ParseKey("shop/web")
	restricted := hub.NewExport("west", service, &hub.Export{To: model.Audience{"cluster=east"}})
	restricted.Stamp, restricted.Version = 5, "1"
	later := hub.InventoryOf(slices.Values([]*hub.Object{restricted}), 10)
	earlier := hub.InventoryOf(slices.Values([]*hub.Object{}), 10)
	for written, withdrawn := range map[*hub.Inventory]bool{later: false, earlier: true} {
		cache := eastsCache()
		cache.Leases.Put(cache.Key(hub.MemberName("west")), &hub.MemberLease{ID: "west", Inventory: written})
		intake{cache}.Update(stored(t, restricted))
		if !cache.confirm("west") || cache.InventoryOf("west").Removes(cache.RecordsOf(service)[0]) != withdrawn ||
			cache.InventoryOf("west").Withdraws(service, 5) != withdrawn {
			t.Errorf("%+v should withdraw it: %t", written, withdrawn)
		}
	}
}
