package source

import (
	"testing"

	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
)

func TestALaggingInformerDoesNotTakeASliceFromTheOther(t *testing.T) {
	t.Parallel()
	for _, toKarmada := range []bool{false, true} {
		store := NewStore(logs.Logger{})
		shared := &sharedSlices{listed: map[bool]bool{}, karmadas: map[model.Key]*model.Slice{}}
		from, to := slicePart{store, !toKarmada, shared}, slicePart{store, toKarmada, shared}
		key := model.Key{Namespace: "demo", Name: "web-1"}
		moved := &model.Slice{Key: key, Karmada: toKarmada}
		to.Put(key, moved)
		from.Put(key, &model.Slice{Key: key, Karmada: !toKarmada})
		from.Put(key, nil)
		if store.slices.items[key] != moved {
			t.Errorf("to Karmada's %t: the table has %+v", toKarmada, store.slices.items[key])
		}
	}
}
