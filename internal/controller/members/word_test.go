package members

import (
	"testing"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
)

func TestAnInventoryIsAWordOnlyForAReaderThatSeesWhatItDescribes(t *testing.T) {
	t.Parallel()
	kept, gone, unsettled := model.Key{Name: "kept"}, model.Key{Name: "gone"}, model.Key{Name: "unsettled"}
	export := hub.NewExport("west", kept, &hub.Export{})
	export.Stamp = 5
	export.Version = "1"
	inventory := hub.InventoryOf([]*hub.Object{export}, 10)
	inventory.Unsettled = []model.Key{unsettled}
	view := NewView(
		&kube.Client{},
		"east",
		hub.DefaultTimeout,
		Handlers{ObjectChanged: func(_, _ *hub.Object) {}, StateChanged: func(string) {}},
		logs.Logger{},
	)
	view.Leases.Put(view.Key(hub.MemberName("west")), &hub.Member{ID: "west", Inventory: inventory})

	if view.confirm("west") || view.WordOf("west").Withdraws(kept, 5) {
		t.Error("an emptied hub is taken for the member's word")
	}
	view.Objects.Put(view.Key(export.Name()), export)
	if !view.confirm("west") {
		t.Fatal("the inventory is not confirmed")
	}
	view.Objects.Replace(nil)
	word := view.WordOf("west")
	if !word.Withdraws(gone, 9) || word.Withdraws(gone, 11) || word.Withdraws(kept, 5) || word.Withdraws(unsettled, 9) {
		t.Error("the word should withdraw only what is settled, absent and older than itself")
	}
	if word.TrueAsOf(export) != 10 {
		t.Errorf("the export is true as of %d", word.TrueAsOf(export))
	}
}
