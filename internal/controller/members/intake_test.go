package members

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
)

// namespaces has whom each accepts.
type namespaces map[string]model.AcceptFrom

func (namespaces) Listed() bool { return true }

func (n namespaces) Selected() []string { return slices.Collect(maps.Keys(n)) }

func (n namespaces) IsSelected(name string) bool { return slices.Contains(n.Selected(), name) }

func (n namespaces) Importer(name string) (traffic.Importer, bool) {
	return traffic.Importer{ID: "east", AcceptFrom: n[name]}, true
}

// fakeHub gives a cache what a watch would, and what its reviews ask for.
type fakeHub struct {
	*HubCache
	t       *testing.T
	stored  map[string]*corev1.ConfigMap
	version int
}

func newFakeHub(t *testing.T) *fakeHub {
	t.Helper()
	return &fakeHub{HubCache: eastsCache(), t: t, stored: map[string]*corev1.ConfigMap{}}
}

// export stores one with a slice of so many endpoints.
func (h *fakeHub) export(member, service string, endpoints int, to ...string) {
	key := model.ParseKey(service)
	content := &exported.Slice{Endpoints: slices.Repeat([]exported.Endpoint{{Addresses: []string{"10.0.0.1"}}}, endpoints)}
	slice := hub.NewSlice(member, key, "only", content)
	slice.Restricted = len(to) > 0
	for _, object := range []*hub.Object{slice, hub.NewExport(member, key, &hub.Export{Slices: []string{slice.ID}, To: to})} {
		configMap, err := object.ConfigMap(5)
		if err != nil {
			h.t.Fatal(err)
		}
		h.version++
		configMap.ResourceVersion = fmt.Sprint(h.version)
		h.stored[configMap.Name] = configMap
		h.intake.Update(configMap)
	}
}

// expectHeld reviews the cache, and then compares each member's exports and slices in it.
func (h *fakeHub) expectHeld(want string) {
	h.t.Helper()
	h.Review()
	for _, missing := range h.intake.reviewShares() {
		for _, object := range missing {
			h.intake.Update(h.stored[object.Name()])
		}
	}
	h.intake.reviewShares()
	var held []string
	for _, object := range h.Objects.List() {
		held = append(held, fmt.Sprint(object.Member, " ", object.Service, " ", object.Kind))
	}
	slices.Sort(held)
	if got := strings.Join(held, ", "); got != want {
		h.t.Fatalf("it holds %s; want %s", got, want)
	}
}

// confirmAll gives the member an inventory of all that it has stored.
func (h *fakeHub) confirmAll(member string, stamp hub.Stamp) *ConfirmedInventory {
	h.t.Helper()
	var objects []*hub.Object
	for _, configMap := range h.stored {
		objects = append(objects, hub.ReadObject(configMap))
	}
	h.Leases.Put(h.Key(hub.MemberName(member)), &hub.MemberLease{ID: member, Inventory: hub.InventoryOf(slices.Values(objects), stamp)})
	if !h.confirm(member) {
		h.t.Fatal("the inventory is not confirmed")
	}
	return h.InventoryOf(member)
}

func TestOnlyWhatTheClusterHasAUseForIsHeld(t *testing.T) {
	t.Parallel()
	h := newFakeHub(t)
	own := namespaces{"shop": model.AcceptUnset}
	h.intake.namespaces = own
	h.export("east", "bank/own", 1)
	h.export("west", "bank/db", 1)
	h.export("west", "shop/private", 1, "cluster=north")
	h.export("west", "shop/web", 1)
	const always = "east bank/own export, east bank/own slice, "
	h.expectHeld(always + "west shop/private export, west shop/web export, west shop/web slice")

	h.export("west", "shop/private", 1, "cluster=east")
	h.expectHeld(always + "west shop/private export, west shop/private slice, west shop/web export, west shop/web slice")

	own["shop"], _ = model.ParseAcceptFrom("north")
	own["bank"] = model.AcceptUnset
	h.expectHeld(always + "west bank/db export, west bank/db slice, west shop/private export, west shop/web export")

	clear(own)
	h.expectHeld(strings.TrimSuffix(always, ", "))
}

func TestAnInventoryWithdrawsNothingThatWasOnlyNotHeld(t *testing.T) {
	t.Parallel()
	h := newFakeHub(t)
	h.export("west", "bank/db", 1)
	h.export("west", "shop/web", 1)
	inventory := h.confirmAll("west", 10)
	h.intake.namespaces = namespaces{"bank": model.AcceptUnset}
	h.expectHeld("west bank/db export, west bank/db slice")
	db := model.ParseKey("bank/db")
	if inventory.Withdraws(db, 5) || slices.ContainsFunc(h.OfService(db), inventory.Removes) {
		t.Error("what was fetched after the inventory is taken for withdrawn")
	}
	if !inventory.Withdraws(model.ParseKey("bank/gone"), 5) {
		t.Error("the stubs of one service keep another from being withdrawn")
	}
}

func TestOnlyTheExcessOfAMemberPastItsLimitIsLeftOut(t *testing.T) {
	t.Parallel()
	h := newFakeHub(t)
	h.intake.limit = 250 << 10 // one slice of 1,000 endpoints, and not two
	h.export("west", "shop/a", 1000)
	h.export("west", "shop/b", 1000)
	h.export("north", "shop/b", 1000)
	const north = "north shop/b export, north shop/b slice, "
	h.expectHeld(north + "west shop/a export, west shop/a slice, west shop/b export")
	if !maps.Equal(h.Excess(), map[string]int{"west": 1}) {
		t.Errorf("the excess is %v", h.Excess())
	}

	h.export("west", "shop/a", 1)
	h.expectHeld(north + "west shop/a export, west shop/a slice, west shop/b export, west shop/b slice")
	if len(h.Excess()) > 0 {
		t.Errorf("the excess is still %v", h.Excess())
	}
}

func TestANewListHoldsNothingTwiceAndCountsAfresh(t *testing.T) {
	t.Parallel()
	h := newFakeHub(t)
	h.export("west", "shop/web", 1)
	h.export("north", "bank/db", 1)
	before := h.OfMember("west")
	list, commit := h.intake.BeginList()
	for _, object := range before {
		list.Update(h.stored[object.Name()])
	}
	commit()
	if !slices.Equal(h.OfMember("west"), before) || h.intake.current.shares["west"].size != before[0].Size+before[1].Size {
		t.Error("the objects were read again, or counted twice")
	}
	if h.intake.has("north") {
		t.Error("a stub has outlived its object")
	}
}
