package source

import (
	"fmt"
	"testing"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
)

func TestTheLaterOfTheClusterStateAndTheAnnotationGivesTheMembersStates(t *testing.T) {
	t.Parallel()
	store := NewStore(logs.Logger{})
	found := newObjects()
	for _, name := range []string{"db", "foreign", "later", "only-east"} {
		key := model.Key{Namespace: "shop", Name: name}
		found.imports[key] = &model.Import{Key: key, Ours: name != "foreign"}
		for _, cluster := range []string{"east", "west"} {
			slice := &model.Slice{Key: model.Key{Namespace: "shop", Name: name + cluster}, Service: name, Cluster: cluster}
			if name != "only-east" || cluster == "east" {
				found.slices[slice.Key] = slice
			}
		}
	}
	later := found.imports[model.ParseKey("shop/later")]
	later.Members, later.MembersStamp = model.ParseMembers("west=silent,north=silent"), 2
	store.publish(found)
	subscription := store.Subscribe(Filter{}, model.Live)
	subscription.Poll()

	expect := func(state *clusterstate.State, want string) {
		t.Helper()
		store.SetClusterState(state)
		changes, _ := subscription.Poll()
		got := map[string]string{}
		for key, service := range changes.Services {
			got[key.Name] = service.Import.Members.String()
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got the changes %v, want %s", got, want)
		}
	}
	westDead := map[string]hub.Health{"east": {}, "west": {Reach: model.Unreachable}}
	expect(&clusterstate.State{Stamp: 1, Members: westDead}, "map[db:west=unreachable]")
	expect(&clusterstate.State{Stamp: 3, Members: westDead}, "map[later:north=silent,west=unreachable]")
	drainsHere := map[hub.DrainScope]hub.Drain{"east/shop/db": {Drained: true}}
	expect(&clusterstate.State{Stamp: 4, Members: westDead, ServiceDrainsHere: drainsHere}, "map[db:east=drained,west=unreachable]")
	expect(nil, "map[db: later:north=silent,west=silent]")
}
