package source

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/labels"
)

var responder = answer.Responder{Zones: answer.NewZones([]string{"clusterset.local.", "in-addr.arpa.", "ip6.arpa."})}

// reader keeps a cache of a store.
type reader struct {
	*cache.Cache
	changes *Subscription
}

func newReader(store *Store, filter Filter) reader {
	return reader{cache.New(cache.Options{ClusterID: "east", Reverse: true, ZoneBytes: 17}), store.Subscribe(filter, model.Saved)}
}

func (r reader) catchUp() *cache.Snapshot {
	changes, ok := r.changes.Poll()
	if ok {
		r.Apply(changes.Phase, changes.Services, time.Unix(1, 0))
	}
	return r.Load()
}

// dump spells out all that a snapshot can answer.
func dump(snapshot *cache.Snapshot) string {
	var text strings.Builder
	fmt.Fprintln(&text, snapshot.Totals, snapshot.HasNamespace("n0"), snapshot.HasNamespace("n1"))
	for _, service := range snapshot.Services() {
		fmt.Fprintln(&text, service.Key, service.State, service.Dropped)
	}
	for i := range responder.Zones {
		for records := range responder.Transfer(snapshot, &responder.Zones[i]) {
			fmt.Fprintln(&text, records)
		}
	}
	return text.String()
}

// dice draws from few names and addresses, so that objects collide often.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) key(prefix string, count int) model.Key {
	return model.Key{Namespace: pick(d, "n0", "n1"), Name: fmt.Sprint(prefix, d.IntN(count))}
}

func (d dice) addrs(family model.Family, most int) (addrs []netip.Addr) {
	for range d.IntN(most + 1) {
		addrs = append(addrs, netip.MustParseAddr(fmt.Sprint([]string{"10.0.0.", "fd00::"}[family], 1+d.IntN(12))))
	}
	return addrs
}

func (d dice) ports() []model.Port {
	return []model.Port{{Name: pick(d, "", "a", "b"), Protocol: pick(d, "TCP", "UDP"), Number: pick[uint16](d, 1, 2)}}
}

func (d dice) change(store *Store) {
	family := pick(d, model.Families[:]...)
	switch d.IntN(8) {
	case 0:
		store.imports.Put(d.key("s", 20), nil)
	case 1:
		store.slices.Put(d.key("e", 40), nil)
	case 2:
		name := pick(d, "n0", "n1")
		store.namespaces.Put(
			model.Key{Name: name},
			pick(d, nil, &namespace{Name: name}, &namespace{name, map[string]string{"hide": "yes"}}, &namespace{Name: name}),
		)
	case 3:
		store.Claim(map[model.Key][]netip.Addr{d.key("s", 20): d.addrs(family, 2)})
	case 4, 5:
		key := d.key("s", 20)
		store.imports.Put(
			key,
			&model.Import{Key: key, Created: d.Int64N(2), Headless: d.IntN(2) == 0, Addrs: d.addrs(family, 1), Ports: d.ports()},
		)
	default:
		key := d.key("e", 40)
		slice := &model.Slice{
			Key:        key,
			Service:    d.key("s", 20).Name,
			Cluster:    pick(d, "", "east", "west", "a.b"),
			Family:     family,
			Ports:      d.ports(),
			ServiceIPs: d.IntN(9) == 0,
		}
		for _, addr := range d.addrs(family, 4) {
			slice.Endpoints = append(slice.Endpoints, model.Endpoint{Addr: addr, Hostname: pick(d, "", "p", "west"), Ready: d.IntN(4) > 0})
		}
		store.slices.Put(key, slice)
	}
}

func TestAnyRunOfChangesGivesWhatAFreshBuildWould(t *testing.T) {
	t.Parallel()
	visible, err := labels.Parse("!hide")
	if err != nil {
		t.Fatal(err)
	}
	filter := Filter{NamespaceLabels: visible}
	for seed := range uint64(20) {
		d, store := dice{rand.New(rand.NewPCG(seed, 0))}, NewStore(logs.Logger{})
		store.publish(newObjects())
		incremental := newReader(store, filter)
		var kept *cache.Snapshot
		var keptText string
		for step := range 600 {
			if d.change(store); d.IntN(3) == 0 {
				incremental.catchUp()
			}
			if step%30 != 0 {
				continue
			}
			fresh := NewStore(logs.Logger{})
			fresh.imports.Replace(store.imports.items)
			fresh.slices.Replace(store.slices.items)
			fresh.namespaces.Replace(store.namespaces.items)
			fresh.Claim(store.claims)
			got, want := dump(incremental.catchUp()), dump(newReader(fresh, filter).catchUp())
			if got != want {
				t.Fatalf("seed %d, step %d: got\n%s\nwant\n%s", seed, step, got, want)
			}
			if kept != nil && dump(kept) != keptText {
				t.Fatalf("seed %d, step %d: an earlier snapshot has changed", seed, step)
			}
			kept, keptText = incremental.Load(), got
		}
		if len(newReader(store, Filter{}).catchUp().Services()) < 10 {
			t.Fatalf("seed %d made too few services to prove anything", seed)
		}
	}
}
