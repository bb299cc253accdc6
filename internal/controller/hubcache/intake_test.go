package hubcache

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/controller/namespaces"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

// eastsCache returns the cache of a cluster that has the namespace shop, and has imported shop/web from west.
func eastsCache() *Cache {
	own := namespaces.New(namespaces.Policy{AcceptFrom: model.AcceptAll})
	own.Store.Put(model.Key{Name: "shop"}, &namespaces.Namespace{Name: "shop", Selected: true})
	current := importcache.New(1 << 20)
	current.Slices.Put(model.ParseKey("shop/web.west"), &imported.Slice{Service: model.ParseKey("shop/web"), Member: "west"})
	return New(&kube.Client{}, own, current.Usage, Options{ClusterID: "east", MemberLimit: 1 << 20})
}

func stored(t *testing.T, object *hub.Object) *corev1.ConfigMap {
	t.Helper()
	configMap, err := object.ConfigMap(max(object.Stamp, 1))
	if err != nil {
		t.Fatal(err)
	}
	configMap.ResourceVersion = object.Version
	return configMap
}

func westsSlice(service string, endpoints int) *hub.Object {
	content := &exported.Slice{Endpoints: slices.Repeat([]exported.Endpoint{{Addresses: []string{"10.0.0.1"}}}, endpoints)}
	return hub.NewSlice("west", model.ParseKey(service), "only", content)
}

func TestEveryObjectIsKeptAndOnlyThoseInUseAreDecoded(t *testing.T) {
	t.Parallel()
	cache := eastsCache()
	used, unused := westsSlice("shop/web", 3), westsSlice("bank/db", 1000)
	intake{cache}.Update(stored(t, used))
	intake{cache}.Update(stored(t, unused))
	held := cache.archive.current.members["west"]
	if held.decodedSize == 0 || held.decodedSize+held.packedSize > 4<<10 {
		t.Errorf("they take %d bytes decoded, and %d compressed", held.decodedSize, held.packedSize)
	}
	for _, object := range []*hub.Object{used, unused} {
		if got := cache.Decode(cache.RecordsOf(object.Service)[0]); !object.HasSameContent(got) || got.Name() != object.Name() {
			t.Errorf("%s came back as %+v", object.Service, got)
		}
		cache.Release(object.Service, func(*Record) bool { return false })
	}
	if held.decodedSize != 0 {
		t.Errorf("%d bytes are still decoded", held.decodedSize)
	}
}

func TestWhatAMemberMakesTheArchiveHoldIsBounded(t *testing.T) {
	t.Parallel()
	cache := eastsCache()
	for n := range 20 {
		intake{cache}.Update(stored(t, westsSlice(fmt.Sprint("shop/large-", n), 1000)))
	}
	var noise strings.Builder
	for noise.Len() < 900<<10 {
		noise.WriteString(rand.Text())
	}
	for n := range 70 {
		configMap := stored(t, westsSlice(fmt.Sprint("bank/noise-", n), 1))
		configMap.Data["noise"] = noise.String()
		intake{cache}.Update(configMap)
	}
	inUse := stored(t, westsSlice("shop/web", 1))
	inUse.Data["noise"] = noise.String()
	intake{cache}.Update(inUse)

	held := cache.archive.current.members["west"]
	if held.decodedSize > 1<<20 || held.packedSize > leastPackedLimit+1<<20 || cache.Discarded()["west"] == 0 {
		t.Errorf("it holds %d bytes decoded and %d compressed, and has discarded %v", held.decodedSize, held.packedSize, cache.Discarded())
	}
	if len(cache.RecordsOf(model.ParseKey("shop/web"))) != 1 {
		t.Error("an imported service has lost its slice")
	}
	if cache.archive.summaryOf("west") != nil {
		t.Error("an inventory could withdraw what was only discarded")
	}
}

func TestANewListKeepsWhatIsDecodedAndDropsWhatIsGone(t *testing.T) {
	t.Parallel()
	cache := eastsCache()
	staying := westsSlice("shop/web", 1)
	intake{cache}.Update(stored(t, staying))
	intake{cache}.Update(stored(t, hub.NewExport("north", model.ParseKey("bank/db"), &hub.Export{})))
	before := cache.Decode(cache.RecordsOf(staying.Service)[0])
	list, commit := intake{cache}.BeginList()
	list.Update(stored(t, staying))
	commit()
	if cache.Decode(cache.RecordsOf(staying.Service)[0]) != before || cache.archive.current.members["west"].decodedSize != before.Size {
		t.Error("the object was decoded again, or counted twice")
	}
	if cache.archive.has("north") || len(cache.ServicesIn("bank")) > 0 {
		t.Error("a record has outlived its object")
	}
}
